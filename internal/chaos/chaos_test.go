//go:build linux

package chaos

import (
	"context"
	"flag"
	"fmt"
	"sync"
	"testing"
	"time"
)

var (
	duration = flag.Duration("duration", 4*roundLength, "for how long TestFaults makes faults")
	seed     = flag.Uint64("seed", 1, "the seed of the first round")
)

const roundLength = 6 * time.Second

var topologies = []struct {
	name  string
	start func(*testing.T) *deployment
}{{"cluster", cluster}, {"standalone", standalone}, {"sentinel", sentinel}, {"standalone with write-behind", durable}}

func TestFaults(t *testing.T) {
	if testing.Short() {
		t.Skip("takes half a minute")
	}
	var total tally
	for i := range uint64(max(*duration/roundLength, 1)) {
		seed := *seed + i
		topology := topologies[seed%uint64(len(topologies))]
		t.Run(fmt.Sprintf("seed %d on %s", seed, topology.name), func(t *testing.T) {
			r := newRound(t, topology.start(t), seed)
			r.unleash()
			n := r.finish()
			if n.strictReads == 0 {
				t.Error("every read was excused")
			}
			total = tally{
				total.operations + n.operations, total.faults + n.faults, total.reads + n.reads,
				total.strictReads + n.strictReads, total.unplannedOutages + n.unplannedOutages,
			}
		})
	}
	t.Logf("%d operations and %d faults; no fault excused %d of the %d reads; %d unplanned outages",
		total.operations, total.faults, total.strictReads, total.reads, total.unplannedOutages)
}

// unleash strikes each place and the servers at random, with one disaster on the way.
func (r *round) unleash() {
	time.Sleep(calm)
	ctx, cancel := context.WithTimeout(r.Context(), roundLength-calm)
	var strikers sync.WaitGroup
	defer strikers.Wait()
	defer cancel()
	pause := func(d time.Duration) bool {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
		return ctx.Err() == nil
	}

	for _, p := range r.places {
		strikers.Go(func() {
			for rng := r.rng(uint64(p.index)); pause(between(rng, 0, 2*time.Second)); {
				f, d := nodeFaults[rng.IntN(len(nodeFaults))], between(rng, 50*time.Millisecond, 1200*time.Millisecond)
				if f.harm != harmless && rng.IntN(2) == 0 { // or few reads would be left without an excuse
					continue
				}
				r.strike(f.name, f.harm, p.index, func() { f.do(r, p, d) })
			}
		})
	}
	// The tools that stage a disaster need the servers undisturbed.
	var staging sync.Mutex
	strikers.Go(func() {
		for rng := r.rng(places); pause(between(rng, 0, 2*time.Second)); {
			f, server := serverFaults[rng.IntN(len(serverFaults))], r.servers[rng.IntN(len(r.servers))]
			if f.loses && r.durable {
				continue
			}
			staging.Lock()
			r.strike(f.name, harmless, everywhere, func() { f.do(r.Context(), server.Client()) })
			staging.Unlock()
		}
	})

	rng := r.rng(places + 1)
	pause(between(rng, 0, 2*time.Second))
	func() {
		staging.Lock()
		defer staging.Unlock()
		r.disasters[rng.IntN(len(r.disasters))](r, rng)
	}()
	<-ctx.Done()
	strikers.Wait()
	time.Sleep(recovery + maxLag/2) // so that every round ends with reads that nothing excuses
}

func TestFrozenOrStarvedProcess(t *testing.T) {
	r := newRound(t, standalone(t), *seed)
	time.Sleep(calm)
	var strikers sync.WaitGroup
	strikers.Go(func() {
		for _, d := range []time.Duration{2 * maxLag, redisTimeout, redisTimeout, maxLag * 3 / 2} {
			r.strike("SIGSTOP", harmless, 0, func() { freeze(r, r.places[0], d) })
			time.Sleep(20 * time.Millisecond)
		}
	})
	r.strike("CPU starvation", harmless, 1, func() { starve(r, r.places[1], 4*time.Second) })
	strikers.Wait()
	time.Sleep(200 * time.Millisecond)

	if n := r.finish(); n.unplannedOutages > 0 || n.strictReads != n.reads || n.reads == 0 {
		t.Errorf("%d outages were declared, and %d of %d reads checked", n.unplannedOutages, n.strictReads, n.reads)
	}
}
