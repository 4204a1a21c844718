package redistest

import (
	"net"
	"strconv"

	"github.com/tiercache/tiercache/internal/testproc"
)

func listen(tb TB) net.Listener {
	tb.Helper()
	l, err := net.Listen("tcp", addrOf(testproc.Port(tb)))
	must(tb, "listen", err)
	return l
}

func addrOf(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }
