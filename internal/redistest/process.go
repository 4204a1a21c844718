package redistest

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
)

const (
	envServer  = "TIERCACHE_REDIS_SERVER"
	envRequire = "TIERCACHE_REQUIRE_SERVERS"
)

var readyLine = regexp.MustCompile(`Ready to accept connections|\+monitor `)

// findProgram returns the server's absolute path, or ends the test.
func findProgram(tb TB) string {
	tb.Helper()
	path, err := exec.LookPath(cmp.Or(os.Getenv(envServer), "redis-server"))
	if err != nil {
		if os.Getenv(envRequire) == "1" {
			tb.Fatalf("redistest: %s=1, but there is no Redis server: %v", envRequire, err)
		}
		tb.Skipf("redistest: install redis-server or set %s: %v", envServer, err)
	}
	path, err = filepath.Abs(path)
	must(tb, "find the server", err)
	return path
}

func (s *Server) command() *exec.Cmd {
	cmd := exec.Command(s.program, s.args...)
	cmd.Dir = s.dir
	return cmd
}
