package redistest

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// brief is how long a test waits for something that should not happen.
const brief = 150 * time.Millisecond

func connect(t *testing.T, addr string) *redis.Client {
	c := redis.NewClient(&redis.Options{Addr: addr, MaxRetries: -1, DialerRetries: 1, ContextTimeoutEnabled: true})
	t.Cleanup(func() { c.Close() })
	return c
}

func briefly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), brief)
	t.Cleanup(cancel)
	return ctx
}

func set(t *testing.T, c redis.Cmdable, key, value string) {
	t.Helper()
	must(t, "set "+key, c.Set(t.Context(), key, value, 0).Err())
}

func wantValue(t *testing.T, c redis.Cmdable, key, want string) {
	t.Helper()
	got, err := c.Get(t.Context(), key).Result()
	if got != want || err != nil && !errors.Is(err, redis.Nil) {
		t.Fatalf("GET %s = %q, %v; want %q", key, got, err, want)
	}
}

func TestRestartLoadsOnlyWhatWasSaved(t *testing.T) {
	s := Start(t, "--requirepass", "secret")
	set(t, s.Client(), "k", "saved")
	s.do("save")
	set(t, s.Client(), "k", "unsaved")

	s.Kill()
	if s.Client().Ping(t.Context()).Err() == nil {
		t.Fatal("a killed server answered")
	}
	s.Restart()
	wantValue(t, s.Client(), "k", "saved")
	s.do("debug", "sleep", 0)
}

func TestPause(t *testing.T) {
	s := Start(t)
	set(t, s.Client(), "k", "v")
	s.Pause()
	if s.Client().Ping(briefly(t)).Err() == nil {
		t.Fatal("a paused server answered")
	}
	s.Resume()
	wantValue(t, s.Client(), "k", "v")
}

func TestCleanupStopsAPausedServer(t *testing.T) {
	var s *Server
	t.Run("owner", func(t *testing.T) {
		s = Start(t)
		s.Pause()
	})
	if s != nil && s.proc.Alive() {
		t.Fatal("the server outlived its test")
	}
}

func TestTLS(t *testing.T) {
	s, config := StartTLS(t)
	c := redis.NewClient(&redis.Options{Addr: s.Addr(), TLSConfig: config})
	defer c.Close()
	set(t, c, "k", "v")
	wantValue(t, s.Client(), "k", "v")
	if connect(t, s.Addr()).Ping(t.Context()).Err() == nil {
		t.Error("the server answered without TLS")
	}
}

func TestEachExpiresKeys(t *testing.T) {
	Each(t, func(t *testing.T, addr string) {
		c := connect(t, addr)
		must(t, "set", c.Set(t.Context(), "k", "v", 50*time.Millisecond).Err())
		await(t, "expiry", func(ctx context.Context) error {
			if err := c.Get(ctx, "k").Err(); !errors.Is(err, redis.Nil) {
				return errors.Join(errors.New("the key is not gone"), err)
			}
			return nil
		})
	})
}

// verdictTB records how a test would have ended.
type verdictTB struct {
	TB
	verdict chan string
}

func (v verdictTB) Fatalf(format string, args ...any) { v.end("fail: " + fmt.Sprintf(format, args...)) }
func (v verdictTB) Skipf(format string, args ...any)  { v.end("skip: " + fmt.Sprintf(format, args...)) }

func (v verdictTB) end(verdict string) {
	v.verdict <- verdict
	runtime.Goexit()
}

func TestMissingProgram(t *testing.T) {
	t.Setenv(envServer, filepath.Join(t.TempDir(), "absent"))
	for require, want := range map[string]string{"": "skip: ", "1": "fail: "} {
		t.Setenv(envRequire, require)
		tb := verdictTB{t, make(chan string)}
		go func() {
			defer close(tb.verdict)
			Start(tb)
		}()
		if got := <-tb.verdict; !strings.HasPrefix(got, want) {
			t.Errorf("with %s=%q, got %q, want %q", envRequire, require, got, want)
		}
	}
}
