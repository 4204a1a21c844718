package main

import (
	"context"
	"fmt"
	"time"
)

// An incident is a script that knows nothing of the cache that it runs against.
type incident struct {
	title  string
	setup  setup
	script func(context.Context, *fleet) []count
}

// A count is one measurement.
type count struct {
	what string
	n    int
}

func countf(n int, format string, args ...any) count { return count{fmt.Sprintf(format, args...), n} }

const (
	// longTTL outlasts an incident; the others have a TTL that they can wait for.
	longTTL = time.Minute
	// expirySlack allows for a Redis that drops its keys a little late.
	expirySlack = 250 * time.Millisecond
)

var incidents = []incident{
	{"A stampede on an expired hot key", setup{products: 1, ttl: time.Second}, stampede},
	{"A flood of reads for a missing id", setup{products: 1, ttl: longTTL}, missingID},
	{"Slow reads refill old values after a write", setup{products: 20, ttl: longTTL}, slowReads},
	{"Many keys, cached together, expire together", setup{products: 90, ttl: 1600 * time.Millisecond, latency: 20 * time.Millisecond}, massExpiry},
	{"One replica changes prices that the others hold", setup{products: 20, ttl: longTTL}, priceChange},
	{"Redis goes down, and prices change meanwhile", setup{products: 21, ttl: longTTL}, redisOutage},
	{"The database goes down, and the cache expires", setup{products: 20, ttl: time.Second}, databaseOutage},
}

func stampede(ctx context.Context, f *fleet) []count {
	f.view(ctx, 0, 1)
	sleep(ctx, f.ttl+expirySlack)

	seen, queries := pileOn(ctx, f, 1)
	return []count{countf(queries, "database queries for %d reads at once", seen.reads)}
}

// pileOn sends a crowd for one product, and lets no query end until all have arrived.
func pileOn(ctx context.Context, f *fleet, id int) (seen tally, queries int) {
	const shoppers = 150
	f.db.takeLoad()
	before := f.tiers().total()

	stall := f.db.stall()
	done := rush(ctx, shoppers, func(i int) tally { return f.view(ctx, i, id) })
	until(ctx, func() bool { return f.tiers().total() >= before+shoppers })
	stall.release()

	seen = <-done
	return seen, f.db.takeLoad().queries
}

func missingID(ctx context.Context, f *fleet) []count {
	missing := f.products + 1
	seen := f.browse(ctx, missing, missing, 200)
	return []count{countf(f.db.takeLoad().queries, "database queries for %d reads", seen.reads)}
}

// slowReads forces this order for each product: a reader gets the old row, a
// writer commits and invalidates, the reader goes on to fill the cache.
func slowReads(ctx context.Context, f *fleet) []count {
	stall := f.db.stall()
	done := rush(ctx, f.products, func(i int) tally { return f.view(ctx, i, 1+i) })
	stall.await(ctx, f.products)
	f.raisePrices(ctx, f.products)
	stall.release()
	<-done

	sleep(ctx, maxLag)
	seen := f.browseAll(ctx)
	return []count{countf(seen.old, "old prices in %d reads, %v later", seen.reads, maxLag)}
}

// massExpiry fills the cache in one go, as a deploy does, and keeps every
// product busy until the last local copy of that fill must have expired.
func massExpiry(ctx context.Context, f *fleet) []count {
	<-rush(ctx, f.products, func(i int) tally { return f.view(ctx, i, 1+i) })
	f.db.takeLoad()
	before := f.tiers()

	end := time.Now().Add(f.ttl + f.ttl/2)
	<-rush(ctx, f.products, func(i int) (seen tally) {
		for replica := i; ctx.Err() == nil && time.Now().Before(end); replica++ {
			sleep(ctx, 50*time.Millisecond)
			seen.add(f.view(ctx, replica, 1+i))
		}
		return seen
	})
	load := f.db.takeLoad()
	return []count{
		{"reads that had to wait for the database", f.tiers().database - before.database},
		{"most database queries at once", load.peak},
		countf(load.queries, "database queries in all, for %d busy keys", f.products),
	}
}

func priceChange(ctx context.Context, f *fleet) []count {
	const moment = 20 * time.Millisecond
	f.browseAll(ctx)
	f.raisePrices(ctx, f.products)

	sleep(ctx, moment)
	soon := f.browseAll(ctx)
	sleep(ctx, maxLag-moment)
	later := f.browseAll(ctx)
	return []count{
		countf(soon.old, "old prices in %d reads, %v later", soon.reads, moment),
		countf(later.old, "old prices in %d reads, %v later", later.reads, maxLag),
	}
}

func redisOutage(ctx context.Context, f *fleet) []count {
	cached, uncached := f.products-1, f.products
	f.browse(ctx, 1, cached, 1)

	f.cable.cut()
	f.raisePrices(ctx, cached)
	during := f.browse(ctx, 1, cached, 1)
	pile, queries := pileOn(ctx, f, uncached)

	f.cable.mend()
	f.awaitRedis(ctx)
	sleep(ctx, maxLag)
	after := f.browse(ctx, 1, cached, 1)
	return []count{
		countf(during.failed+pile.failed, "failures in %d reads", during.reads+pile.reads),
		countf(queries, "database queries for %d reads of a new key", pile.reads),
		countf(during.old, "old prices in %d reads, during the outage", during.reads),
		countf(after.old, "old prices in %d reads, %v after reconnecting", after.reads, maxLag),
	}
}

func databaseOutage(ctx context.Context, f *fleet) []count {
	f.browseAll(ctx)
	f.db.down.Store(true)
	sleep(ctx, f.ttl+expirySlack)

	f.db.takeLoad()
	seen := f.browse(ctx, 1, f.products, 10)
	return []count{
		countf(seen.failed, "failures in %d reads", seen.reads),
		{"expired answers served instead, marked stale", seen.stale},
		{"queries sent to the failing database", f.db.takeLoad().queries},
	}
}
