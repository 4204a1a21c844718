package tiercache_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/tiercache/tiercache/internal/redistest"
	"github.com/tiercache/tiercache/tiered"
)

func TestMain(m *testing.M) {
	logging.Disable()
	if role := os.Getenv(roleVariable); role != "" {
		playChild(role)
	}
	_ = flag.Set("test.parallel", "8") // the tests mostly wait; the command line still overrides this
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial"))
}

// patience is how long a test waits for something that must happen.
const patience = 40 * time.Second

// A fleet is the processes of one test, as clients on one Redis.
type fleet struct {
	*testing.T
	addr  string
	admin *redis.Client
}

// onEachServer runs a test on miniredis and on a real server.
func onEachServer(t *testing.T, test func(f *fleet)) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, addr string) {
		t.Parallel()
		test(newFleet(t, addr))
	})
}

func newFleet(t *testing.T, addr string) *fleet {
	admin := redis.NewClient(&redis.Options{Addr: addr})
	t.Cleanup(func() { admin.Close() })
	return &fleet{t, addr, admin}
}

// A node is one process.
type node struct {
	*tiered.Client
	t    *testing.T
	tap  *tap
	logs *logBuffer
}

// steady makes a node that a busy test machine cannot push into an outage.
var steady = tiered.ClientConfig{RedisTimeout: patience}

// brisk makes one that finds an outage soon, with room for a busy machine.
var brisk = tiered.ClientConfig{MaxLag: 2 * time.Second, RedisTimeout: 500 * time.Millisecond}

// onRealServer runs a test that miniredis cannot stand in for.
func onRealServer(t *testing.T, test func(*fleet, *redistest.Server)) {
	t.Parallel()
	server := redistest.Start(t)
	test(newFleet(t, server.Addr()), server)
}

func (f *fleet) node() *node { return f.nodeAt(f.addr, steady) }

// deafNode returns a node that hears of invalidations only by its polls.
func (f *fleet) deafNode() *node {
	proxy := redistest.NewProxy(f, f.addr)
	defer proxy.MuteSubscribers()
	return f.nodeAt(proxy.Addr(), steady)
}

func (f *fleet) nodeAt(addr string, cfg tiered.ClientConfig) *node {
	return nodeOn(f.T, redis.NewClient(&redis.Options{Addr: addr}), cfg)
}

func nodeOn(t *testing.T, rdb redis.UniversalClient, cfg tiered.ClientConfig) *node {
	t.Helper()
	n := &node{t: t, tap: new(tap), logs: new(logBuffer)}
	t.Cleanup(func() { rdb.Close() })
	rdb.AddHook(n.tap)
	cfg.Logger = slog.New(slog.NewTextHandler(n.logs, nil))
	var err error
	if n.Client, err = tiered.NewClient(rdb, cfg); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		n.Close()
		if t.Failed() {
			t.Logf("a node logged:\n%s", n.logs)
		}
	})
	return n
}

func (n *node) sync() {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), patience)
	defer cancel()
	must(n.t, n.Sync(ctx))
}

func (n *node) awaitOutage() {
	n.t.Helper()
	eventually(n.t, "the outage is found", func() bool { return n.Stats().Outage != nil })
}

func newCache[K comparable, V any](n *node, cfg tiered.Config[K, V]) *tiered.Cache[K, V] {
	n.t.Helper()
	if cfg.Name == "" {
		cfg.Name = "c"
	}
	if cfg.TTL == 0 {
		cfg.TTL = time.Hour
	}
	c, err := tiered.New(n.Client, cfg)
	must(n.t, err)
	return c
}

type (
	config = tiered.Config[string, int]
	cache  = tiered.Cache[string, int]
)

// cache returns a cache of o's versions, at the Redis keys tc:c:*.
func (n *node) cache(o *origin, adjust ...func(*config)) *cache {
	n.t.Helper()
	cfg := config{Load: o.load, LoadMany: o.loadMany}
	for _, f := range adjust {
		f(&cfg)
	}
	return newCache(n, cfg)
}

// An origin is a database in which every key has a version, at first 1.
// Version 0 is a missing row.
type origin struct {
	mu       sync.Mutex
	versions map[string]int
	loads    map[string]int
	batches  [][]string
	stalls   []*stall
	err      error
}

func newOrigin() *origin { return &origin{versions: map[string]int{}, loads: map[string]int{}} }

// A stall holds one load after it has read the database.
type stall struct {
	t        *testing.T
	reached  chan struct{}
	released chan struct{}
	release  func()
}

func newStall(t *testing.T) *stall {
	s := &stall{t: t, reached: make(chan struct{}), released: make(chan struct{})}
	s.release = sync.OnceFunc(func() { close(s.released) })
	return s
}

func (s *stall) await() {
	s.t.Helper()
	receive(s.t, s.reached)
}

func (s *stall) hold(ctx context.Context) {
	close(s.reached)
	select {
	case <-s.released:
	case <-ctx.Done():
	}
}

func (o *origin) stallNext(t *testing.T) *stall {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stalls = append(o.stalls, newStall(t))
	return o.stalls[len(o.stalls)-1]
}

func (o *origin) set(key string, version int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.versions[key] = version
}

func (o *origin) fail(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.err = err
}

func (o *origin) loadsOf(key string) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.loads[key]
}

func (o *origin) calls() [][]string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.batches)
}

func (o *origin) load(ctx context.Context, key string) (int, error) {
	found, err := o.loadMany(ctx, []string{key})
	if err == nil && len(found) == 0 {
		err = tiered.ErrNotFound
	}
	return found[key], err
}

func (o *origin) loadMany(ctx context.Context, keys []string) (map[string]int, error) {
	o.mu.Lock()
	found, err := make(map[string]int), o.err
	for _, key := range keys {
		o.loads[key]++
		if version, set := o.versions[key]; !set {
			found[key] = 1
		} else if version > 0 {
			found[key] = version
		}
	}
	o.batches = append(o.batches, keys)
	var s *stall
	if len(o.stalls) > 0 {
		s, o.stalls = o.stalls[0], o.stalls[1:]
	}
	o.mu.Unlock()
	if s != nil {
		s.hold(ctx)
	}
	return found, errors.Join(err, ctx.Err())
}

// A tap is a go-redis hook that sees, and can hold or change, a node's commands.
type tap struct {
	readsTried atomic.Int64
	held       atomic.Pointer[chan struct{}] // see holdInvalidations

	mu     sync.Mutex
	counts map[string]int
	after  []*tapRule
}

type tapRule struct {
	word string
	once bool
	do   func(redis.Cmder)
}

// Words by which a tap knows commands. The first is the commands that read values.
const (
	reads = "mget"
	polls = "tc::stream"
)

func (t *tap) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (t *tap) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (t *tap) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if cmds[0].Name() == reads {
			t.readsTried.Add(1)
		}
		if held := t.held.Load(); held != nil && slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return hasWord(cmd, "tc::stream:0") }) {
			<-*held
		}
		err := next(ctx, cmds)
		for _, cmd := range cmds {
			if cmd.Err() != nil {
				continue
			}
			for _, rule := range t.match(cmd) {
				rule.do(cmd)
			}
		}
		return err
	}
}

func hasWord(cmd redis.Cmder, word string) bool {
	return slices.ContainsFunc(cmd.Args(), func(arg any) bool {
		text, ok := arg.(*string)
		return arg == any(word) || ok && *text == word
	})
}

func (t *tap) match(cmd redis.Cmder) (rules []*tapRule) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = make(map[string]int)
	}
	for _, word := range []string{reads, "claim", "fill", "renew", "release"} {
		if hasWord(cmd, word) {
			t.counts[word]++
		}
	}
	t.after = slices.DeleteFunc(t.after, func(rule *tapRule) bool {
		matches := hasWord(cmd, rule.word)
		if matches {
			rules = append(rules, rule)
		}
		return matches && rule.once
	})
	return rules
}

// count returns how many commands with that word Redis has answered.
func (t *tap) count(word string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[word]
}

func (t *tap) add(rule tapRule) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.after = append(t.after, &rule)
}

// holdInvalidations keeps the node's invalidations from reaching Redis until released.
func (n *node) holdInvalidations() (release func()) {
	held := make(chan struct{})
	n.tap.held.Store(&held)
	release = sync.OnceFunc(func() { close(held) })
	n.t.Cleanup(release)
	return release
}

// stallReply holds the reply to the next command with that word.
func (n *node) stallReply(word string) *stall {
	s := newStall(n.t)
	n.tap.add(tapRule{word, true, func(redis.Cmder) { s.hold(n.t.Context()) }})
	return s
}

type logBuffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.String()
}
