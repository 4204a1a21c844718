//go:build linux

package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/redistest"
)

// A harm is what a fault excuses, while it lasts and for the time allowed to recover.
type harm int

const (
	harmless  harm = iota // nothing
	cutsOff               // not hearing of other processes' invalidations
	forgetful             // that, and Redis bringing back invalidated values
)

const everywhere = -1

type fault struct {
	name       string
	harm       harm
	place      int
	start, end instant
}

func (r *round) strike(name string, h harm, place int, do func()) {
	start := now()
	do()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults = append(r.faults, fault{name, h, place, start, now()})
}

func between(rng *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(rng.Int64N(int64(most-least)))
}

// A nodeFault strikes one place for about d.
type nodeFault struct {
	name string
	harm harm
	do   func(r *round, p *place, d time.Duration)
}

func onLink(begin func(*redistest.Proxy)) func(*round, *place, time.Duration) {
	return func(_ *round, p *place, d time.Duration) {
		for _, proxy := range p.proxies {
			begin(proxy)
		}
		time.Sleep(d)
		for _, proxy := range p.proxies {
			proxy.Heal()
		}
	}
}

func freeze(_ *round, p *place, d time.Duration) {
	p.process.signal(syscall.SIGSTOP)
	time.Sleep(d)
	p.process.signal(syscall.SIGCONT)
}

// starve gives a process the CPU as a tight cgroup quota would.
func starve(r *round, p *place, d time.Duration) {
	for end := now() + d; now() < end; time.Sleep(5 * time.Millisecond) {
		freeze(r, p, redisTimeout+50*time.Millisecond)
	}
}

var nodeFaults = []nodeFault{
	{"SIGSTOP", harmless, freeze},
	{"SIGSTOP", harmless, func(r *round, p *place, _ time.Duration) { freeze(r, p, maxLag*3/2) }},
	{"CPU starvation", harmless, starve},
	{"SIGKILL", harmless, func(r *round, p *place, _ time.Duration) {
		p.process.kill()
		r.spawn(p)
	}},
	{"silent subscription", harmless, onLink((*redistest.Proxy).MuteSubscribers)},
	{"cut subscription", harmless, onLink((*redistest.Proxy).CutSubscribers)},
	{"30 ms of latency", harmless, onLink(func(p *redistest.Proxy) { p.SetDelay(30 * time.Millisecond) })},
	{"300 ms of latency", cutsOff, onLink(func(p *redistest.Proxy) { p.SetDelay(300 * time.Millisecond) })},
	{"black hole, then late commands", cutsOff, onLink((*redistest.Proxy).Blackhole)},
	{"refused connections", cutsOff, onLink((*redistest.Proxy).Refuse)},
}

// Server faults ignore errors, since another fault may have killed the server.
type serverFault struct {
	name  string
	loses bool
	do    func(context.Context, *redis.Client)
}

func setFor(d time.Duration, settings ...string) func(context.Context, *redis.Client) {
	return func(ctx context.Context, c *redis.Client) {
		for i := 0; i < len(settings); i += 2 {
			old, err := c.ConfigGet(ctx, settings[i]).Result()
			if err != nil {
				return
			}
			c.ConfigSet(ctx, settings[i], settings[i+1])
			defer c.ConfigSet(ctx, settings[i], old[settings[i]])
		}
		time.Sleep(d)
	}
}

var serverFaults = []serverFault{
	{"SCRIPT FLUSH", false, func(ctx context.Context, c *redis.Client) { c.ScriptFlush(ctx) }},
	{"FLUSHALL", true, func(ctx context.Context, c *redis.Client) { c.FlushAll(ctx) }},
	{"out of memory", false, setFor(300*time.Millisecond, "maxmemory", "1")},
	{"allkeys-lru", true, setFor(50*time.Millisecond, "maxmemory-policy", "allkeys-lru", "maxmemory", "1500000")},
	{"allkeys-random", true, setFor(50*time.Millisecond, "maxmemory-policy", "allkeys-random", "maxmemory", "1500000")},
	{"slow subscribers cut off", false, setFor(100*time.Millisecond, "client-output-buffer-limit", "pubsub 1 0 0")},
	{"connections killed", false, func(ctx context.Context, c *redis.Client) { c.ClientKillByFilter(ctx, "type", "normal") }},
}

// A deployment is the servers of one topology.
type deployment struct {
	servers    []*redistest.Server
	addrs      []string
	masterName string
	// durable rounds use write-behind, and so have no fault in which Redis loses data.
	durable bool
	// disasters strike Redis itself, from the test's goroutine.
	disasters []func(*round, *rand.Rand)
}

func standalone(t *testing.T) *deployment {
	server := redistest.Start(t)
	restart := func(r *round, rng *rand.Rand, name string) {
		r.strike(name, forgetful, everywhere, func() {
			server.Kill()
			time.Sleep(between(rng, 0, time.Second))
			server.Restart()
		})
	}
	return &deployment{servers: []*redistest.Server{server}, addrs: []string{server.Addr()}, disasters: []func(*round, *rand.Rand){
		func(r *round, rng *rand.Rand) { restart(r, rng, "restart, empty") },
		func(r *round, rng *rand.Rand) {
			server.Client().Save(r.Context())
			time.Sleep(time.Second)
			restart(r, rng, "restart from an older snapshot")
		},
		func(r *round, rng *rand.Rand) {
			r.strike("Redis frozen", cutsOff, everywhere, func() {
				server.Pause()
				time.Sleep(between(rng, 100*time.Millisecond, 2*time.Second))
				server.Resume()
			})
		},
	}}
}

func durable(t *testing.T) *deployment {
	d := standalone(t)
	d.durable, d.disasters = true, d.disasters[2:]
	return d
}

// killAhead has a primary acknowledge writes that its replica never gets.
func killAhead(r *round, primary *redistest.Server) {
	primary.Client().ACLSetUser(r.Context(), "default", "-psync", "-sync")
	primary.Client().ClientKillByFilter(r.Context(), "type", "replica")
	time.Sleep(500 * time.Millisecond)
	primary.Kill()
}

func sentinel(t *testing.T) *deployment {
	s := redistest.StartSentinel(t)
	return &deployment{
		servers: []*redistest.Server{s.Primary(), s.Replica()},
		addrs:   s.Options().SentinelAddrs, masterName: s.Options().MasterName,
		disasters: []func(*round, *rand.Rand){
			func(r *round, _ *rand.Rand) { r.strike("manual failover", forgetful, everywhere, s.Failover) },
			func(r *round, _ *rand.Rand) {
				s.AwaitReplication()
				r.strike("primary killed, ahead of its replica", forgetful, everywhere, func() {
					old := s.Primary()
					killAhead(r, old)
					s.AwaitPrimary(old)
				})
			},
		},
	}
}

func cluster(t *testing.T) *deployment {
	c := redistest.StartCluster(t, true)
	anyKey := func(rng *rand.Rand) string {
		if rng.IntN(3) == 0 {
			return "tc::stream"
		}
		return fmt.Sprint("tc:lasting:", caches*rng.IntN(10))
	}
	return &deployment{servers: c.Servers(), addrs: c.Options().Addrs, disasters: []func(*round, *rand.Rand){
		func(r *round, rng *rand.Rand) {
			r.strike("manual failover", forgetful, everywhere, func() { c.Failover(c.PrimaryOf(anyKey(rng))) })
		},
		func(r *round, rng *rand.Rand) {
			r.strike("primary killed, ahead of its replica", forgetful, everywhere, func() {
				killAhead(r, c.PrimaryOf(anyKey(rng)))
				c.AwaitHealthy()
			})
		},
		func(r *round, rng *rand.Rand) {
			for range 5 {
				if key, to := anyKey(rng), c.Servers()[rng.IntN(3)]; c.PrimaryOf(key) != to {
					r.strike("resharding", harmless, everywhere, func() { c.MoveSlot(c.Slot(key), to) })
				}
			}
		},
	}}
}
