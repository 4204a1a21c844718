package redistest

import (
	"bufio"
	"bytes"
	"context"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/redis/go-redis/v9"
)

// startProxy returns a proxy to a new server, a client that goes through it
// and one that does not.
func startProxy(t *testing.T) (p *Proxy, proxied, direct *redis.Client) {
	s := Start(t)
	p = NewProxy(t, s.Addr())
	proxied = connect(t, p.Addr())
	set(t, proxied, "k", "old")
	return p, proxied, s.Client()
}

func subscribe(t *testing.T, c *redis.Client) *redis.PubSub {
	t.Helper()
	sub := c.Subscribe(t.Context(), "news")
	t.Cleanup(func() { sub.Close() })
	_, err := sub.ReceiveTimeout(t.Context(), patience)
	must(t, "subscribe", err)
	return sub
}

func TestProxyBlackholeDeliversLate(t *testing.T) {
	p, proxied, direct := startProxy(t)
	p.Blackhole()
	if proxied.Set(briefly(t), "late", "v", 0).Err() == nil {
		t.Fatal("a command got through")
	}
	proxied.Close()
	wantValue(t, direct, "late", "")

	p.Heal()
	await(t, "the held command", func(ctx context.Context) error { return direct.Get(ctx, "late").Err() })
}

func TestProxyRefuse(t *testing.T) {
	p, proxied, _ := startProxy(t)
	p.Refuse()
	for _, c := range []*redis.Client{proxied, connect(t, p.Addr())} {
		if c.Ping(t.Context()).Err() == nil {
			t.Fatal("a command got through")
		}
	}
	p.Heal()
	wantValue(t, proxied, "k", "old")
}

func TestProxyDelayKeepsThroughput(t *testing.T) {
	p, proxied, direct := startProxy(t)
	const delay, chunks = 100 * time.Millisecond, 100
	set(t, direct, "big", strings.Repeat("x", chunks*chunkSize))
	p.SetDelay(delay)

	for _, key := range []string{"k", "big"} {
		start := time.Now()
		must(t, "get", proxied.Get(t.Context(), key).Err())
		if took := time.Since(start); took < delay || took > chunks*delay/4 {
			t.Errorf("GET %s took %v, want about %v", key, took, delay)
		}
	}
}

func TestProxyMuteSubscribers(t *testing.T) {
	p, proxied, _ := startProxy(t)
	early := subscribe(t, proxied)
	p.MuteSubscribers()
	late := proxied.Subscribe(t.Context(), "news")
	defer late.Close()

	must(t, "publish", proxied.Publish(t.Context(), "news", strings.Repeat("lost", chunkSize)).Err())
	for _, sub := range []*redis.PubSub{early, late} {
		if got, err := sub.ReceiveTimeout(t.Context(), brief); err == nil {
			t.Fatalf("a muted subscriber got a %T", got)
		}
	}

	p.Heal()
	must(t, "publish", proxied.Publish(t.Context(), "news", "heard").Err())
	for _, sub := range []*redis.PubSub{early, late} {
		got, err := sub.ReceiveTimeout(t.Context(), patience)
		if m, ok := got.(*redis.Message); !ok || m.Payload != "heard" {
			t.Fatalf("after Heal, got %.40v, %v; want the new message", got, err)
		}
	}
}

func TestProxyCutSubscribers(t *testing.T) {
	p, proxied, _ := startProxy(t)
	id := proxied.ClientID(t.Context()).Val()
	sub := subscribe(t, proxied)

	p.CutSubscribers()
	if _, err := sub.Receive(t.Context()); err == nil {
		t.Fatal("the subscriber was not cut")
	}
	if proxied.ClientID(t.Context()).Val() != id {
		t.Error("an ordinary connection was cut")
	}
	subscribe(t, proxied)
}

func TestSubscribeDetectorAcrossReads(t *testing.T) {
	for stream, want := range map[string]bool{
		"*2\r\n$9\r\nsubscribe\r\n$1\r\nc\r\n":    true,
		"*2\r\n$10\r\nSSUBSCRIBE\r\n$1\r\nc\r\n":  true,
		"*2\r\n$11\r\nunsubscribe\r\n$1\r\nc\r\n": false,
		"*2\r\n$3\r\nget\r\n$9\r\nsubscribe\r\n":  false,
	} {
		var d subscribeDetector
		got := false
		for _, b := range []byte(stream) {
			got = got || d.scan([]byte{b})
		}
		if got != want {
			t.Errorf("%q: detected = %v, want %v", stream, got, want)
		}
	}
}

func TestCopyReplyStopsAtItsEnd(t *testing.T) {
	for _, reply := range []string{
		"+PONG\r\n", ":3\r\n", "$-1\r\n", "_\r\n", "$0\r\n\r\n", "$4\r\n*1\r\n\r\n",
		">2\r\n$10\r\ninvalidate\r\n*1\r\n$1\r\nk\r\n", "%1\r\n+a\r\n*0\r\n",
	} {
		r := bufio.NewReader(iotest.OneByteReader(strings.NewReader(reply + "+next\r\n")))
		var got bytes.Buffer
		if err := copyReply(&got, r); err != nil || got.String() != reply {
			t.Errorf("copied %q, %v; want %q", got.String(), err, reply)
		}
	}
}
