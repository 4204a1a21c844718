package tiercache_test

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/redistest"
	"github.com/tiercache/tiercache/tiered"
)

// documentedRules returns the ACL rules of docs/redis.md: the basic one, then
// what each optional feature adds.
func documentedRules(t *testing.T) (rules [][]string) {
	doc, err := os.ReadFile("docs/redis.md")
	must(t, err)
	for _, match := range regexp.MustCompile("(?s)ACL SETUSER app (.*?)```").FindAllSubmatch(doc, -1) {
		rules = append(rules, strings.Fields(string(match[1])))
	}
	return rules
}

func grant(t *testing.T, server *redistest.Server, rule ...string) {
	must(t, server.Client().ACLSetUser(t.Context(), "app", rule...).Err())
}

func wantNoDenials(t *testing.T, server *redistest.Server) {
	t.Helper()
	denials, err := server.Client().Do(t.Context(), "acl", "log").Slice()
	must(t, err)
	for _, denial := range denials {
		if !strings.Contains(fmt.Sprint(denial), "object client|setinfo") { // go-redis does without
			t.Errorf("Redis denied %v", denial)
		}
	}
}

func joinError(opt *redis.Options, cfg tiered.ClientConfig) error {
	rdb := redis.NewClient(opt)
	defer rdb.Close()
	cfg.RedisTimeout, cfg.Logger = patience, slog.New(slog.DiscardHandler)
	client, err := tiered.NewClient(rdb, cfg)
	if err == nil {
		client.Close()
	}
	return err
}

// exercise takes two nodes through a shared load, a refresh and an invalidation.
func exercise(t *testing.T, a, b *node) {
	o := newOrigin()
	here, there := a.cache(o), b.cache(o)
	load := o.stallNext(t)
	first := goGet(t.Context(), here, "k")
	load.await()
	second := goMiss(t, there, "k", 1)
	load.release()
	wantAnswers(t, 1, append(second, first)...)

	keys := keyRange(0, 300)
	wantAll(t, here, keys, 1)
	wantAll(t, there, keys, 1)
	for _, key := range keys {
		o.set(key, 2)
	}
	must(t, here.Invalidate(t.Context(), keys...))
	b.sync()
	wantAll(t, there, keys, 2)
	equal(t, "loads", len(o.calls()), 3)
}

func TestDocumentedACLOverTLS(t *testing.T) {
	t.Parallel()
	server, tlsConfig := redistest.StartTLS(t)
	rules := documentedRules(t)
	options := func() *redis.Options {
		return &redis.Options{Addr: server.Addr(), TLSConfig: tlsConfig, Username: "app", Password: "password"}
	}
	grant(t, server, rules[0]...)
	exercise(t, nodeOn(t, redis.NewClient(options()), steady), nodeOn(t, redis.NewClient(options()), steady))
	wantNoDenials(t, server)

	mentions(t, joinError(options(), tiered.ClientConfig{Tracking: true}), "Tracking")
	grant(t, server, rules[1]...)
	must(t, joinError(options(), tiered.ClientConfig{Tracking: true}))

	untrusting := options()
	untrusting.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	mentions(t, joinError(untrusting, steady), "certificate")
}

func TestBadAccessIsAnError(t *testing.T) {
	onRealServer(t, func(f *fleet, server *redistest.Server) {
		rule := documentedRules(t)[0]
		grant(t, server, rule...)
		mentions(t, joinError(&redis.Options{Addr: f.addr, Username: "app", Password: "wrong"}, steady), "WRONGPASS")
		mentions(t, joinError(&redis.Options{Addr: f.addr, DB: 99}, steady), "DB index")

		for revoked, text := range map[string]string{
			"-setrange": "setrange", "-publish": "publish", "-subscribe": "subscribe", "-info": "info",
			"-evalsha": "evalsha", "-time": "time", "resetchannels": "tc::stream:0", "resetkeys": "key",
		} {
			grant(t, server, append(rule, revoked)...)
			mentions(t, joinError(&redis.Options{Addr: f.addr, Username: "app", Password: "password"}, steady), text)
		}

		must(t, f.admin.ReplicaOf(t.Context(), "127.0.0.1", strings.Split(redistest.Start(t).Addr(), ":")[1]).Err())
		mentions(t, joinError(&redis.Options{Addr: f.addr}, steady), "replica")
	})
}

func TestOldServerIsAnError(t *testing.T) {
	onRealServer(t, func(f *fleet, _ *redistest.Server) {
		rdb, old := redis.NewClient(&redis.Options{Addr: f.addr}), new(tap)
		defer rdb.Close()
		rdb.AddHook(old)
		old.add(tapRule{word: "info", do: func(cmd redis.Cmder) {
			reply := cmd.(interface {
				Text() (string, error)
				SetVal(any)
			})
			text, _ := reply.Text()
			reply.SetVal(regexp.MustCompile(`redis_version:\S+`).ReplaceAllString(text, "redis_version:6.2.14"))
		}})
		_, err := tiered.NewClient(rdb, steady)
		mentions(t, err, "version 6.2.14, and 7.0 or later is needed")
	})
}

func TestWrongPasswordFoundLaterIsLoud(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--requirepass", "right")
	server.Kill()
	n := nodeOn(t, redis.NewClient(&redis.Options{Addr: server.Addr(), Password: "wrong"}), brisk)
	server.Restart()
	eventually(t, "an error is logged", func() bool { return strings.Contains(n.logs.String(), "level=ERROR") })
	mentions(t, n.Stats().Outage, "WRONGPASS")
}

func TestDatabasesAreApart(t *testing.T) {
	onRealServer(t, func(f *fleet, _ *redistest.Server) {
		o, other := newOrigin(), nodeOn(t, redis.NewClient(&redis.Options{Addr: f.addr, DB: 1}), steady)
		c := other.cache(o)
		wantGet(t, c, "k", 1)
		must(t, f.node().cache(o).Invalidate(t.Context(), "k"))
		other.sync()
		equal(t, "entries", c.Stats().LocalEntries, 1)
	})
}

func TestClientOptionsDoNotMatter(t *testing.T) {
	for name, opt := range map[string]redis.Options{
		"RESP2":             {Protocol: 2},
		"one connection":    {PoolSize: 1},
		"client-side cache": {ClientSideCacheConfig: &redis.ClientSideCacheConfig{MaxEntries: 1000}},
	} {
		t.Run(name, func(t *testing.T) {
			onRealServer(t, func(f *fleet, _ *redistest.Server) {
				opt.Addr = f.addr
				exercise(t, nodeOn(t, redis.NewClient(&opt), steady), nodeOn(t, redis.NewClient(&opt), steady))
			})
		})
	}
}

func TestRevokedPermissionIsLoud(t *testing.T) {
	onRealServer(t, func(f *fleet, server *redistest.Server) {
		grant(t, server, documentedRules(t)[0]...)
		n := nodeOn(t, redis.NewClient(&redis.Options{Addr: f.addr, Username: "app", Password: "password"}), brisk)
		grant(t, server, "-del")
		isError(t, n.cache(newOrigin()).Invalidate(t.Context(), "k"), tiered.ErrDeferred)
		n.awaitOutage()
		mentions(t, n.Stats().Outage, "no permission for del")
		grant(t, server, "+del")
		n.sync()
	})
}
