package studies

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/tiercache/tiercache/internal/redistest"
)

const (
	outageSeconds, recoverySeconds = 5, 3
	readsPerSecond                 = 2000
	warmKeys                       = 1000
)

// A fault is a way to break the server at addr.
type fault struct {
	addr       string
	begin, end func()
}

func killed(l *lab) fault {
	server := redistest.Start(l)
	return fault{server.Addr(), server.Kill, server.Restart}
}

func proxied(begin func(*redistest.Proxy)) func(*lab) fault {
	return func(l *lab) fault {
		proxy := redistest.NewProxy(l, redistest.Start(l).Addr())
		return fault{proxy.Addr(), func() { begin(proxy) }, proxy.Heal}
	}
}

func slow(delay time.Duration) func(*lab) fault {
	return proxied(func(p *redistest.Proxy) { p.SetDelay(delay) })
}

func outage(l *lab) {
	logging.Disable() // go-redis would report each failed dial in the middle of the table
	l.Cleanup(logging.Enable)

	l.table("Reads in an outage",
		fmt.Sprintf("%s reads a second, 90%% of %s warm keys and 10%% of new ones, with an instant loader. "+
			"Latencies are of the outage's %d s; failures include the %d s after it.",
			format(readsPerSecond), format(warmKeys), outageSeconds, recoverySeconds),
		"Redis is", "p50", "p99", "max", "Failed reads", "Warm keys loaded: as it goes", "as it returns")
	for _, c := range []struct {
		name  string
		setUp func(*lab) fault
	}{
		{"killed", killed},
		{"black-holed", proxied((*redistest.Proxy).Blackhole)},
		{"100 ms slow, within RedisTimeout", slow(100 * time.Millisecond)},
		{"500 ms slow, beyond it", slow(500 * time.Millisecond)},
	} {
		l.scope(func(l *lab) { endure(l, c.name, c.setUp(l)) })
	}
}

func endure(l *lab, name string, f fault) {
	var warmLoads atomic.Int64
	n := newNode(l, f.addr, config(func(id int) record {
		if id < warmKeys {
			warmLoads.Add(1)
		}
		return newRecord(id)
	}))
	n.fill(warmKeys)
	warmLoads.Store(0)
	t := traffic{node: n, nextCold: warmKeys}

	f.begin()
	took := t.run(outageSeconds)
	going := warmLoads.Swap(0)
	f.end()
	t.run(recoverySeconds)
	if !healthy(n.client) {
		l.Fatalf("%s: not recovered after %d s: %+v", name, recoverySeconds, n.client.Stats())
	}
	l.row(name, took.percentile(50), took.percentile(99), took.percentile(100),
		int(t.failed.Load()), int(going), int(warmLoads.Load()))
}

// traffic gives each read a goroutine, as a server does. Were the next read to
// wait for a stalled one, a stall would count once instead of for all it delays.
type traffic struct {
	node[record]
	nextWarm, nextCold int
	failed             atomic.Int64
}

func (t *traffic) run(seconds int) latencies {
	took := make(latencies, seconds*readsPerSecond)
	var reads sync.WaitGroup
	defer reads.Wait()
	for i := range t.lab.pace(readsPerSecond) {
		if i == len(took) {
			break
		}
		id := t.pick(i)
		reads.Go(func() {
			key, start := keyOf(id), time.Now()
			v, err := t.Get(t.lab.ctx, key)
			took[i] = time.Since(start)
			if err != nil || v.ID != id {
				t.failed.Add(1)
			}
		})
	}
	return took
}

func (t *traffic) pick(read int) (id int) {
	if read%10 == 0 {
		t.nextCold++
		return t.nextCold
	}
	t.nextWarm++
	return t.nextWarm % warmKeys
}
