package main

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tiercache/tiercache/codec"
	"github.com/tiercache/tiercache/internal/redistest"
	"github.com/tiercache/tiercache/tiered"
)

func TestUsageErrors(t *testing.T) {
	s := newShell(t)
	addr := s.redis.Addr()
	for line, want := range map[string]string{
		"nonsense":                              "unknown command",
		"doctor --nonsense":                     "unknown flag",
		"doctor --timeout 0s":                   "--timeout",
		"doctor --tls-ca ca.pem":                "does not ask for TLS",
		"doctor --redis " + addr:                "must start with redis://",
		"doctor --nonsense --json":              `"code":2`,
		"watch tc:item":                         "not a cache's name",
		"invalidate":                            "name a cache",
		"invalidate item":                       "--all",
		"invalidate item 1 --all":               "no keys",
		"invalidate tc:item 1":                  "not a cache's name",
		`invalidate --quoted item "a`:           "string literal",
		"inspect item --json":                   `"code":2`,
		"relay":                                 envDatabase,
		"relay sqlite:db --table a;b":           "table's name",
		"follow -":                              "--map",
		"follow --map items -":                  "TABLE=CACHE:KEY",
		"follow --map t=c:{id}":                 envSource,
		"follow --map t=c:{id} missing":         "no such file",
		"follow --map t=c:{id} --slot s -":      "--slot is for PostgreSQL",
		"follow --map t=c:{id} kafka://" + addr: "must start with",
	} {
		s.run(exitUsage, strings.Fields(line)...).want(want)
	}
}

// Each run checks its output for the password.
func TestPasswordsStayHidden(t *testing.T) {
	s := newShell(t)
	at := "@" + s.redis.Addr()
	s.run(0, "--help")
	s.run(exitUsage, "redis://:"+password+at)
	s.run(exitUsage, "doctor", "redis://"+s.redis.Addr()+"?password="+password)
	s.run(exitUsage, "doctor", "--timeout", "redis://:"+password+`"`+at)
	s.run(exitUsage, "follow", "--map", "t=c:{id}", "user:"+password+"@tcp(db)/shop")
	s.run(exitUsage, "follow", "--map", "t=c:{id}", "host=db password="+password)
	for _, broken := range []string{password + "/x", "1/" + password, "1?" + password, "1#" + password, password + "%", password + " x"} {
		s.run(exitUsage, "doctor", "--redis", "redis://:"+broken+at).want("percent-encode")
		s.run(exitUsage, "relay", "postgres://user:"+broken+at)
		s.run(exitUsage, "follow", "--map", "t=c:{id}", "mysql://user:"+broken+at)
	}
	s.run(exitUnavailable, "doctor", "--redis", "redis://:wrong"+password+at).want("WRONGPASS")
	s.run(exitUnavailable, "invalidate", "item", "1", "--redis", "redis://:wrong"+password+at).want("WRONGPASS")
}

func TestRedisDown(t *testing.T) {
	s := newShell(t)
	proxy := redistest.NewProxy(t, s.redis.Addr())
	proxy.Refuse()
	s.setenv(envRedis, "redis://:"+password+"@"+proxy.Addr())
	for _, line := range []string{"invalidate item 1", "inspect item 1", "watch", "doctor"} {
		s.run(exitUnavailable, append(strings.Fields(line), "--timeout", "200ms", "--json")...).want(`"code":3`)
	}
}

func TestInspectAndInvalidate(t *testing.T) {
	s := newShell(t)
	items := s.items(nil)
	for _, key := range []string{"1", "2", "3"} {
		must(items.Refresh(t.Context(), key))
	}
	s.run(0, "inspect", "item", "1").want("tc:item:1", "fresh", "expires      in ", `["1",500]`)
	s.run(0, "inspect", "item", "1", "--json").want(`"state":"fresh"`, `"codec":"msgpack"`, `"value":["1",500]`)

	s.run(0, "invalidate", "item", "1", "9").want("invalidated 2 keys of item")
	s.run(exitNoValue, "inspect", "item", "1").want("absent")
	s.run(0, "invalidate", "--tag", "of:2", "--json").want(`"tags":1`)
	s.run(exitNoValue, "inspect", "item", "2").want("invalidated")
	s.run(0, "invalidate", "item", "--all", "--prefix", "other")
	s.run(0, "inspect", "item", "3")
	s.run(0, "invalidate", "item", "--all").want("all of item")
	s.run(exitNoValue, "inspect", "item", "3", "--json").want(`"state":"invalidated"`)

	s.store("4")
	s.run(exitNoValue, "inspect", "item", "4").want("foreign")
}

func TestInspectStates(t *testing.T) {
	s := newShell(t)
	type config = tiered.Config[string, item]

	forever := s.items(func(c *config) { c.TTL, c.Codec = tiered.Forever, codec.JSON[item]() })
	must(forever.Refresh(t.Context(), "forever"))
	s.run(0, "inspect", "item", "forever").want("expires      never", `{"Key":"forever","Price":500}`)
	_ = forever.Refresh(t.Context(), "gone") // not found
	s.run(0, "inspect", "item", "gone").want("not found at the origin")

	must(s.items(func(c *config) { c.RefreshAfter = time.Millisecond }).Refresh(t.Context(), "due"))
	s.run(0, "inspect", "item", "due").want("refresh-due", " ago")

	must(s.items(func(c *config) { c.TTL, c.StaleIfError = 50*time.Millisecond, time.Hour }).Refresh(t.Context(), "old"))
	time.Sleep(100 * time.Millisecond)
	s.run(exitNoValue, "inspect", "item", "old").want("expired")

	loading, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	go func() {
		_, _ = forever.GetOrLoad(t.Context(), "slow", func(context.Context) (item, error) {
			close(loading)
			<-release
			return item{}, nil
		})
	}()
	<-loading
	s.run(exitNoValue, "inspect", "item", "slow").want("loading", "lease ")
}

func TestWatchAndOddKeys(t *testing.T) {
	s := newShell(t)
	text, asJSON := s.start("watch", "item"), s.start("watch", "--json")
	text.awaitOutput("watching")
	asJSON.awaitOutput("watching")

	items := s.items(nil)
	for key, inJSON := range map[string]string{
		"\x1b[2J\r\n":      `"\u001b[2J\r\n"`,
		"\x7f\u009b\u202e": `"\u007f\u009b\u202e"`,
		"\xff\x00":         `"\"\\xff\\x00\""`,
		`"a b"`:            `"\"\\\"a b\\\"\""`,
		"":                 `""`,
	} {
		must(items.Refresh(t.Context(), key))
		s.run(0, "inspect", "--quoted", "item", strconv.Quote(key))
		s.run(0, "invalidate", "--quoted", "item", strconv.Quote(key))
		s.run(exitNoValue, "inspect", "--quoted", "--json", "item", strconv.Quote(key))
		text.awaitOutput("key item " + strconv.Quote(key))
		asJSON.awaitOutput(`"kind":"key","cache":"item","key":` + inJSON)
	}
	s.run(0, "invalidate", "other", "--all")
	must(s.redis.Client().HIncrBy(t.Context(), "tc::stream", "seq", 1).Err()) // a lost message
	s.run(0, "invalidate", "--tag", "商品:7")

	text.awaitOutput("tag 商品:7")
	asJSON.awaitOutput(`"tag":"商品:7"`)
	asJSON.terminate(0).want(`"kind":"cache","cache":"other"`, `"kind":"gap"`)
	if text.terminate(0).has("other") {
		t.Errorf("watch printed another cache:\n%s", text.stdout())
	}
}

func TestDoctor(t *testing.T) {
	s := newShell(t, "--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lru")
	s.run(0, "doctor").want("ok    version", "ok    eviction", "ok    access", "round-trip  median", "lag         median")

	admin := s.redis.Client()
	must(admin.ConfigSet(t.Context(), "maxmemory-policy", "noeviction").Err())
	must(admin.ACLSetUser(t.Context(), "app", "on", ">"+password, "~tc:*", "&tc:*", "+@all", "-xadd").Err())
	s.setenv(envRedis, "redis://app:"+password+"@"+s.redis.Addr())
	s.run(0, "doctor", "--json").want(`"check":"eviction","status":"warn"`, "Tracking (subscribe", "WriteBehind (xadd")

	must(admin.ACLSetUser(t.Context(), "app", "-setrange").Err())
	s.run(exitFailed, "doctor").want("fail  access", "setrange")
}

// exercise runs each command that talks only to Redis.
func (s *shell) exercise(flags ...string) {
	s.Helper()
	watch := s.start(append(flags, "watch")...)
	watch.awaitOutput("watching")
	s.run(0, append(flags, "invalidate", "item", "1", "2", "3")...)
	watch.awaitOutput("key item 3")
	watch.terminate(0)
	s.run(exitNoValue, append(flags, "inspect", "item", "1")...)
	s.run(0, append(flags, "doctor")...)
}

func TestTLS(t *testing.T) {
	s := newShell(t)
	server, config := redistest.StartTLS(t)
	conn := check(tls.Dial("tcp", server.Addr(), config))
	defer conn.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	must(os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: conn.ConnectionState().PeerCertificates[0].Raw}), 0o600))

	s.setenv(envRedis, "rediss://"+server.Addr())
	s.run(exitUnavailable, "inspect", "item", "1").want("certificate")
	s.exercise("--tls-ca", ca)
}

func TestSentinel(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	opt := redistest.StartSentinel(t).Options()
	s.exercise("--redis", "redis://"+opt.SentinelAddrs[0]+"?master_name="+opt.MasterName+"&addr="+opt.SentinelAddrs[1])
}

func TestCluster(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	url := "redis://" + redistest.StartCluster(t, false).Options().Addrs[0]
	s.run(exitUnavailable, "invalidate", "item", "1", "--redis", url).want("?cluster=true")
	s.exercise("--redis", url+"?cluster=true")
}
