// Package mysqltest runs real MariaDB servers for tests and benchmarks.
//
// The programs are mariadbd and mariadb-install-db, on PATH or where Debian's
// mariadb-server puts them. A test that needs them is skipped when they are
// missing, or fails if TIERCACHE_REQUIRE_SERVERS is 1.
//
// A server listens on loopback only and is stopped at cleanup. A method that
// can fail belongs on the test's own goroutine.
package mysqltest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/tiercache/tiercache/internal/redistest"
	"github.com/tiercache/tiercache/internal/testproc"
)

const (
	envRequire = "TIERCACHE_REQUIRE_SERVERS"

	account = "tiercache:test-password"
	setup   = `SET sql_log_bin = 0;
CREATE DATABASE IF NOT EXISTS test;
CREATE USER IF NOT EXISTS tiercache@'%' IDENTIFIED BY 'test-password';
GRANT ALL ON *.* TO tiercache@'%' WITH GRANT OPTION;
`
)

// Server is one mariadbd, with a port and a directory that it keeps across
// restarts.
type Server struct {
	tb      redistest.TB
	program string
	dir     string
	args    []string
	port    int
	proc    testproc.Server
}

// Start runs a server with an empty database "test" and a binary log in row
// format. Extra arguments, such as "--skip-log-bin", override the defaults.
func Start(tb redistest.TB, args ...string) *Server {
	tb.Helper()
	s := &Server{tb: tb, program: findProgram(tb, "mariadbd"), dir: tb.TempDir()}
	common := []string{
		"--no-defaults",
		"--datadir=" + filepath.Join(s.dir, "data"),
		"--tmpdir=" + s.dir, // A starting server deletes the temporary tables it finds.
		"--skip-name-resolve",
		"--innodb-log-file-size=16M",
		"--innodb-flush-log-at-trx-commit=2", // Enough to survive Kill.
		"--innodb-use-native-aio=0",
		"--debug-no-sync",
	}
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}
	install := exec.Command(findProgram(tb, "mariadb-install-db"), slices.Concat(common, []string{"--skip-test-db"})...)
	if out, err := install.CombinedOutput(); err != nil {
		tb.Fatalf("mysqltest: create the data directory: %v\n%s", err, out)
	}
	setupFile := filepath.Join(s.dir, "setup.sql")
	s.must("write the setup", os.WriteFile(setupFile, []byte(setup), 0o600))

	s.port = testproc.Port(tb)
	s.args = slices.Concat(common, []string{
		"--bind-address=127.0.0.1",
		"--port=" + strconv.Itoa(s.port),
		"--socket=mysql.sock", // Relative, because a socket's path must be short.
		"--init-file=" + setupFile,
		"--character-set-server=utf8mb4",
		"--server-id=1",
		"--log-bin=binlog",
		"--binlog-format=ROW",
	}, args)
	s.proc.Command, s.proc.Ready = s.command, regexp.MustCompile("ready for connections")
	s.must("start "+s.program, s.proc.Start())
	tb.Cleanup(s.Kill)
	return s
}

// findProgram returns a program's path, or ends the test.
func findProgram(tb redistest.TB, name string) string {
	tb.Helper()
	// Only root has /usr/sbin on its PATH.
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	if os.Getenv(envRequire) == "1" {
		tb.Fatalf("mysqltest: %s=1, but there is no %s", envRequire, name)
	}
	tb.Skipf("mysqltest: there is no %s: install mariadb-server", name)
	return ""
}

// Addr returns the server's host:port.
func (s *Server) Addr() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(s.port)) }

// DSN returns the database's name for github.com/go-sql-driver/mysql, with a
// user who has every privilege.
func (s *Server) DSN() string { return fmt.Sprintf("%s@tcp(%s)/test", account, s.Addr()) }

// URL is like [Server.DSN], in the form mysql://user:password@host:port/test.
func (s *Server) URL() string { return fmt.Sprintf("mysql://%s@%s/test", account, s.Addr()) }

// Kill ends the server with SIGKILL and waits until it is gone.
func (s *Server) Kill() { s.proc.Kill() }

// Restart kills the server if it is alive, starts it again and waits until it
// is ready. It comes back with everything that was committed.
func (s *Server) Restart() {
	s.tb.Helper()
	s.must("restart "+s.Addr(), s.proc.Start())
}

func (s *Server) must(what string, err error) {
	s.tb.Helper()
	if err != nil {
		s.tb.Fatalf("mysqltest: %s: %v", what, err)
	}
}

func (s *Server) command() *exec.Cmd {
	cmd := exec.Command(s.program, s.args...)
	cmd.Dir = s.dir
	return cmd
}
