package redistest

import (
	"math/rand/v2"
	"net"
	"strconv"
)

// Ports come from below the range that kernels hand out by themselves.
// Otherwise any outgoing connection could take the port of a killed server
// before it restarts.
const (
	firstPort    = 20000
	lastPort     = 32000
	portAttempts = 20
)

func listen(tb TB) net.Listener {
	tb.Helper()
	for attempt := 1; ; attempt++ {
		l, err := net.Listen("tcp", addrOf(firstPort+rand.IntN(lastPort-firstPort)))
		if err == nil {
			return l
		}
		if attempt == portAttempts {
			tb.Fatalf("redistest: find a free port: %v", err)
		}
	}
}

// freePort returns a port that was free a moment ago.
func freePort(tb TB) int {
	tb.Helper()
	l := listen(tb)
	defer l.Close()
	return l.Addr().(*net.TCPAddr).Port
}

func addrOf(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }
