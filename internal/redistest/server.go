package redistest

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/testproc"
)

// Server is one redis-server, with a port and a directory that it keeps
// across restarts.
type Server struct {
	tb      TB
	program string
	dir     string
	args    []string
	port    int
	busPort int // used only in a cluster
	client  *redis.Client
	proc    testproc.Server
	paused  atomic.Bool
}

// Start runs a server with extra command-line arguments, such as
// "--maxmemory", "8mb". It allows DEBUG, and persists nothing unless told to
// SAVE. The log level must stay at notice or finer.
func Start(tb TB, args ...string) *Server {
	tb.Helper()
	return start(tb, (*Server).baseConfig, nil, args...)
}

// start runs a server with the configuration file that config writes once the
// ports are chosen. Redis may rewrite that file, so a role given by Sentinel
// survives a restart as it would in production.
func start(tb TB, config func(*Server) string, clientTLS *tls.Config, args ...string) *Server {
	tb.Helper()
	s := &Server{tb: tb, program: findProgram(tb), dir: tb.TempDir()}
	file := filepath.Join(s.dir, "redis.conf")
	s.args = append([]string{file}, args...)

	s.port, s.busPort = testproc.Port(tb), testproc.Port(tb)
	must(tb, "write the configuration", os.WriteFile(file, []byte(config(s)), 0o600))
	s.proc.Command, s.proc.Ready = s.command, readyLine
	must(tb, "start "+s.program, s.proc.Start())

	s.client = redis.NewClient(&redis.Options{
		Addr:                  s.Addr(),
		Password:              argument(args, "--requirepass"),
		TLSConfig:             clientTLS,
		Protocol:              2,
		DialerRetries:         1,
		ContextTimeoutEnabled: true,
	})
	tb.Cleanup(func() {
		s.client.Close()
		s.Kill()
	})
	return s
}

func (s *Server) baseConfig() string {
	return fmt.Sprintf(`bind %s
port %d
save ""
enable-debug-command local
repl-diskless-sync-delay 0
repl-ping-replica-period 1
`, loopback, s.port)
}

// argument returns the value that follows name in args, if any.
func argument(args []string, name string) string {
	if i := slices.Index(args, name); i >= 0 && i+1 < len(args) {
		return args[i+1]
	}
	return ""
}

// Addr returns the server's host:port.
func (s *Server) Addr() string { return addrOf(s.port) }

// Client returns a shared RESP2 client for inspecting and administering the
// server. It knows the password given by --requirepass, and is closed at
// cleanup.
func (s *Server) Client() *redis.Client { return s.client }

// Kill ends the server with SIGKILL and waits until it is gone.
func (s *Server) Kill() { s.proc.Kill() }

// Restart kills the server if it is alive, starts it again and waits until it
// is ready. It comes back with the last snapshot it saved, or empty.
func (s *Server) Restart() {
	s.tb.Helper()
	must(s.tb, "restart "+s.Addr(), s.proc.Start())
	s.paused.Store(false)
}

// Pause freezes the server with SIGSTOP. The kernel still accepts connections
// and commands for it, which it serves after [Server.Resume].
func (s *Server) Pause() {
	s.tb.Helper()
	must(s.tb, "pause "+s.Addr(), s.pause())
	s.paused.Store(true)
}

// Resume continues a paused server.
func (s *Server) Resume() {
	s.tb.Helper()
	must(s.tb, "resume "+s.Addr(), s.resume())
	s.paused.Store(false)
}

// running reports whether the server is neither dead nor paused.
func (s *Server) running() bool {
	return s.proc.Alive() && !s.paused.Load()
}

// do runs a command that has to succeed.
func (s *Server) do(args ...any) *redis.Cmd {
	s.tb.Helper()
	cmd := s.client.Do(context.Background(), args...)
	must(s.tb, fmt.Sprintf("%v on %s", args, s.Addr()), cmd.Err())
	return cmd
}

// expect checks that a command in the format of INFO reports each of fields,
// given as "name:value".
func (s *Server) expect(ctx context.Context, command []any, fields ...string) error {
	text, err := s.client.Do(ctx, command...).Text()
	if err != nil {
		return err
	}
	lines := strings.Fields(text)
	for _, field := range fields {
		if !slices.Contains(lines, field) {
			return fmt.Errorf("%s does not report %s", s.Addr(), field)
		}
	}
	return nil
}

// leads checks that s is a primary.
func (s *Server) leads(ctx context.Context) error {
	return s.expect(ctx, []any{"info", "replication"}, "role:master")
}

// replicates checks that s is a replica of primary, connected or not.
func (s *Server) replicates(ctx context.Context, primary *Server) error {
	return s.expect(ctx, []any{"info", "replication"}, fmt.Sprint("master_port:", primary.port))
}

// follows checks that s is a replica of primary, past its first sync.
func (s *Server) follows(ctx context.Context, primary *Server) error {
	return s.expect(ctx, []any{"info", "replication"},
		fmt.Sprint("master_port:", primary.port), "master_link_status:up")
}

func addrs(servers []*Server) []string {
	var addrs []string
	for _, s := range servers {
		addrs = append(addrs, s.Addr())
	}
	return addrs
}

func find(servers []*Server, addr string) (*Server, error) {
	if i := slices.Index(addrs(servers), addr); i >= 0 {
		return servers[i], nil
	}
	return nil, fmt.Errorf("no server at %s", addr)
}
