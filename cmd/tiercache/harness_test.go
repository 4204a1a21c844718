package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/redistest"
	"github.com/tiercache/tiercache/tiered"
)

const (
	patience = 30 * time.Second
	// asProgram makes the test binary the program, so that the tests see its exit
	// codes and can send it signals.
	asProgram = "TIERCACHE_TEST_AS_PROGRAM"
	password  = "hunter2"
)

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// A shell runs the program against a Redis of its own, which has a password.
type shell struct {
	*testing.T
	redis *redistest.Server
	env   []string
}

func newShell(t *testing.T, redisArgs ...string) *shell {
	server := redistest.Start(t, append(redisArgs, "--requirepass", password)...)
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "TIERCACHE_") })
	s := &shell{t, server, append(env, asProgram+"=1", "GORACE=atexit_sleep_ms=0")}
	s.setenv(envRedis, "redis://:"+password+"@"+server.Addr())
	return s
}

func (s *shell) setenv(variable, value string) { s.env = append(s.env, variable+"="+value) }

type process struct {
	*testing.T
	cmd   *exec.Cmd
	stdin *os.File
	dir   string
}

func (s *shell) start(args ...string) *process {
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	p := &process{T: s.T, cmd: exec.CommandContext(ctx, check(os.Executable()), args...), dir: s.TempDir()}
	in, stdin, err := os.Pipe()
	must(err)
	stdout, stderr := check(os.Create(filepath.Join(p.dir, "out"))), check(os.Create(filepath.Join(p.dir, "err")))
	p.stdin, p.cmd.Env, p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = stdin, s.env, in, stdout, stderr
	must(p.cmd.Start())
	s.Cleanup(func() {
		cancel()
		_ = p.cmd.Wait() // it may have been waited for
		for _, file := range []*os.File{in, stdin, stdout, stderr} {
			file.Close()
		}
	})
	return p
}

// run expects an exit code, and returns the ended process.
func (s *shell) run(code int, args ...string) *process {
	s.Helper()
	p := s.start(args...)
	p.stdin.Close()
	return p.wait(code)
}

func (p *process) stdout() string { return string(check(os.ReadFile(filepath.Join(p.dir, "out")))) }
func (p *process) stderr() string { return string(check(os.ReadFile(filepath.Join(p.dir, "err")))) }

// wait also checks what must hold for all output.
func (p *process) wait(code int) *process {
	p.Helper()
	_ = p.cmd.Wait() // the code tells
	output := p.stdout() + p.stderr()
	if got := p.cmd.ProcessState.ExitCode(); got != code {
		p.Fatalf("%q exited with %d, want %d:\n%s", p.cmd.Args[1:], got, code, output)
	}
	if strings.Contains(output, password) {
		p.Errorf("%q printed the password:\n%s", p.cmd.Args[1:], output)
	}
	if strings.ContainsAny(output, "\x00\x1b\r\x7f\u009b\u202e\ufffd") {
		p.Errorf("%q could garble a terminal: %q", p.cmd.Args[1:], output)
	}
	if slices.Contains(p.cmd.Args, "--json") {
		for line := range strings.Lines(output) {
			if !json.Valid([]byte(line)) {
				p.Errorf("%q printed a line that is not JSON: %s", p.cmd.Args[1:], line)
			}
		}
	}
	return p
}

func (p *process) terminate(code int) *process {
	p.Helper()
	must(p.cmd.Process.Signal(syscall.SIGTERM))
	return p.wait(code)
}

func (p *process) has(text string) bool { return strings.Contains(p.stdout()+p.stderr(), text) }

func (p *process) want(texts ...string) {
	p.Helper()
	for _, text := range texts {
		if !p.has(text) {
			p.Errorf("%q did not print %s:\n%s%s", p.cmd.Args[1:], text, p.stdout(), p.stderr())
		}
	}
}

func (p *process) await(done func() bool) {
	p.Helper()
	for start := time.Now(); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > patience {
			p.Fatalf("gave up waiting for %q:\n%s%s", p.cmd.Args[1:], p.stdout(), p.stderr())
		}
	}
}

func (p *process) awaitOutput(text string) {
	p.Helper()
	p.await(func() bool { return p.has(text) })
}

type item struct {
	Key   string
	Price int
}

// items returns the application's cache. The key "gone" is not found.
func (s *shell) items(change func(*tiered.Config[string, item])) *tiered.Cache[string, item] {
	rdb := redis.NewClient(&redis.Options{Addr: s.redis.Addr(), Password: password})
	s.Cleanup(func() { rdb.Close() })
	client := check(tiered.NewClient(rdb, tiered.ClientConfig{RedisTimeout: 5 * time.Second, Logger: slog.New(slog.DiscardHandler)}))
	s.Cleanup(func() { client.Close() })
	cfg := tiered.Config[string, item]{
		Name: "item", TTL: time.Hour,
		Load: func(_ context.Context, key string) (item, error) {
			if key == "gone" {
				return item{}, tiered.ErrNotFound
			}
			return item{key, 500}, nil
		},
		Tags: func(key string, _ item) []string { return []string{"of:" + key} },
	}
	if change != nil {
		change(&cfg)
	}
	return check(tiered.New(client, cfg))
}

// store puts something at a key of the cache "item", and returns a test for its removal.
func (s *shell) store(key string) (removed func() bool) {
	must(s.redis.Client().Set(s.Context(), "tc:item:"+key, "old", 0).Err())
	return func() bool { return check(s.redis.Client().Exists(s.Context(), "tc:item:"+key).Result()) == 0 }
}

func check[T any](v T, err error) T {
	must(err)
	return v
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
