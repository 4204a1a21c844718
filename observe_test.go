package tiercache_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tiercache/tiercache/tiered"
)

func TestSeeing(t *testing.T) {
	group{
		"hot keys":                       hotKeys,
		"Inspect":                        inspect,
		"the audit finds a lost write":   auditFinds,
		"the audit under correct writes": auditKeepsQuiet,
	}.run(t)
}

func hotKeys(f *fleet) {
	c, cold := f.node().cache(newOrigin()), keyRange(0, 2048)
	wantAll(f.T, c, append(cold, "first", "second"), 1)
	for i := range 100_000 { // in a rhythm that sampling every 128th read would misread
		wantGet(f.T, c, []string{"first", "first", "second", cold[i/4%len(cold)]}[i%4], 1)
	}
	hot := c.HotKeys()
	if len(hot) > 20 || hot[0].Key != "first" || hot[1].Key != "second" || hot[1].PerSecond < 10*hot[2].PerSecond {
		f.Fatalf("the hot keys are %v", hot)
	}
}

func inspect(f *fleet) {
	o, n := newOrigin(), f.node()
	c := n.cache(o)
	want := func(c *cache, key, text string) tiered.Inspection {
		f.Helper()
		before := c.Stats()
		in, err := c.Inspect(f.Context(), key)
		must(f.T, err)
		equal(f.T, key, fmt.Sprintf("%s/%s same=%v leased=%v", in.Local.State, in.Redis.State, in.Same, in.Leased), text)
		equal(f.T, "Stats after Inspect", c.Stats(), before)
		return in
	}
	want(c, "k", "absent/absent same=false leased=false")
	load := o.stallNext(f.T)
	read := goGet(f.Context(), c, "k")
	load.await()
	equal(f.T, "loading", want(c, "k", "absent/absent same=false leased=true").Loading, true)
	load.release()
	wantAnswers(f.T, 1, read)
	if in := want(c, "k", "value/value same=true leased=false"); in.Redis.ExpiresIn < 50*time.Minute || in.Local.RefreshIn > 45*time.Minute || in.Local.Age <= 0 {
		f.Fatalf("got %+v", in)
	}
	want(f.node().cache(o, func(c *config) { c.Version = "2" }), "k", "absent/other shape same=false leased=false")
	must(f.T, c.Clear(f.Context()))
	want(c, "k", "invalidated/invalidated same=true leased=false")
	f.admin.Set(f.Context(), "tc:c:theirs", "text", 0)
	want(c, "theirs", "absent/foreign same=false leased=false")
}

func audited(c *config) { c.AuditRate = 1000 }

func auditFinds(f *fleet) {
	o, n := newOrigin(), f.nodeAt(f.addr, tiered.ClientConfig{MaxLag: 200 * time.Millisecond, RedisTimeout: patience})
	c := n.cache(o, audited)
	wantAll(f.T, c, []string{"right", "forgotten"}, 1)
	o.set("forgotten", 2)
	eventually(f.T, "the audit finds it", func() bool {
		for range 50 {
			wantAll(f.T, c, []string{"right", "forgotten"}, 1) // it changes nothing
		}
		return strings.Contains(n.logs.String(), "key=forgotten") && c.Stats().Audited >= 2
	})
	if c.Stats().Mismatches == 0 || strings.Contains(n.logs.String(), "key=right") {
		f.Fatalf("got %+v", c.Stats())
	}
}

func auditKeepsQuiet(f *fleet) {
	o, keys := newOrigin(), keyRange(0, 300)
	reader, writer := f.nodeAt(f.addr, tiered.ClientConfig{MaxLag: 2 * time.Second, RedisTimeout: patience}).cache(o, audited), f.node().cache(o)
	ctx, stop := context.WithTimeout(f.Context(), 4*time.Second)
	defer stop()
	var writers sync.WaitGroup
	for range 20 {
		writers.Go(func() {
			for ctx.Err() == nil {
				key := keys[rand.IntN(len(keys))]
				o.set(key, 1+rand.IntN(3))
				time.Sleep(50 * time.Millisecond) // in which the audit sees a difference
				if err := writer.Invalidate(f.Context(), key); err != nil {
					f.Error(err)
				}
			}
		})
	}
	for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		_, err := reader.GetMany(f.Context(), keys)
		must(f.T, err)
	}
	writers.Wait()
	if stats := reader.Stats(); stats.Audited == 0 || stats.Mismatches > 0 {
		f.Fatalf("%d audits raised %d alarms", stats.Audited, stats.Mismatches)
	}
}
