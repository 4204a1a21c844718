// Package pgtest runs real PostgreSQL servers for tests and benchmarks, and
// crashes them on request.
//
// The programs are those in the directory that TIERCACHE_POSTGRES_BIN names, or
// Debian's, or those on PATH. A test that needs them is skipped when they are
// missing, or fails if TIERCACHE_REQUIRE_SERVERS is 1.
//
// A server listens on loopback only and is stopped at cleanup. Failures are
// reported through Fatalf, so Start and Restart belong on the test's goroutine.
package pgtest

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"

	"github.com/tiercache/tiercache/internal/redistest"
	"github.com/tiercache/tiercache/internal/testproc"
)

const (
	envBin     = "TIERCACHE_POSTGRES_BIN"
	envRequire = "TIERCACHE_REQUIRE_SERVERS"
)

var defaults = []string{
	"listen_addresses=127.0.0.1",
	"unix_socket_directories=",
	"wal_level=logical",
	"fsync=off",
	"shared_buffers=32MB",
}

// Server is one PostgreSQL cluster, with a port and a directory that it keeps
// across restarts.
type Server struct {
	tb       redistest.TB
	bin, dir string
	attr     *syscall.SysProcAttr
	settings []string
	password string
	port     int
	proc     testproc.Server
}

// Start runs a new cluster with wal_level=logical and fsync=off, and then any
// settings given as "name=value".
func Start(tb redistest.TB, settings ...string) *Server {
	tb.Helper()
	s := &Server{tb: tb, bin: findPrograms(tb), settings: slices.Concat(defaults, settings), password: rand.Text()}
	s.must("create a cluster", s.create())

	s.port = testproc.Port(tb)
	s.proc.Command, s.proc.Ready = s.postgres, regexp.MustCompile("ready to accept connections")
	// To the data SIGQUIT is a crash, but unlike SIGKILL it leaves no backends behind.
	s.proc.StopSignal = syscall.SIGQUIT
	s.must("start the server", s.proc.Start())
	tb.Cleanup(s.Kill)
	return s
}

// URL returns the URL of the database postgres, with the superuser's password.
func (s *Server) URL() string {
	return fmt.Sprintf("postgres://postgres:%s@127.0.0.1:%d/postgres?sslmode=disable", s.password, s.port)
}

// Kill ends the server without a checkpoint, and waits until it is gone.
func (s *Server) Kill() { s.proc.Kill() }

// Restart kills the server if it is alive, starts it again and waits until it
// has recovered.
func (s *Server) Restart() {
	s.tb.Helper()
	s.must("restart the server", s.proc.Start())
}

func (s *Server) create() (err error) {
	// A test's TempDir is closed to the user that root has to hand the server to.
	if s.dir, err = os.MkdirTemp("", "pgtest"); err != nil {
		return err
	}
	s.tb.Cleanup(func() { _ = os.RemoveAll(s.dir) })
	passwordFile := filepath.Join(s.dir, "password")
	if err := os.WriteFile(passwordFile, []byte(s.password), 0o600); err != nil {
		return err
	}
	if s.attr, err = runAsOwner(s.dir, passwordFile); err != nil {
		return err
	}
	out, err := s.command("initdb", "--username=postgres", "--auth=scram-sha-256", "--pwfile="+passwordFile,
		"--encoding=UTF8", "--locale=C", "--no-sync").CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w:\n%s", err, out)
	}
	return nil
}

func (s *Server) postgres() *exec.Cmd {
	args := []string{"-c", fmt.Sprint("port=", s.port)}
	for _, setting := range s.settings {
		args = append(args, "-c", setting)
	}
	return s.command("postgres", args...)
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.bin, program), append([]string{"-D", "data"}, args...)...)
	cmd.Dir, cmd.SysProcAttr = s.dir, s.attr
	return cmd
}

func (s *Server) must(what string, err error) {
	s.tb.Helper()
	if err != nil {
		s.tb.Fatalf("pgtest: %s: %v", what, err)
	}
}

// findPrograms returns the directory of initdb and postgres, or ends the test.
func findPrograms(tb redistest.TB) string {
	tb.Helper()
	initdb := "initdb"
	if dir := os.Getenv(envBin); dir != "" {
		initdb = filepath.Join(dir, initdb)
	} else if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(debian) > 0 {
		initdb = slices.Max(debian)
	}
	path, err := exec.LookPath(initdb)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		if os.Getenv(envRequire) == "1" {
			tb.Fatalf("pgtest: %s=1, but there is no PostgreSQL server: %v", envRequire, err)
		}
		tb.Skipf("pgtest: install postgresql or set %s: %v", envBin, err)
	}
	return filepath.Dir(path)
}
