package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
)

// replayShoppers is enough for a replica's calls to Redis to go out in batches.
const replayShoppers = 96

// A replayed is what a replay measured.
type replayed struct {
	seen      tally
	tiers     tiers
	queries   int
	elapsed   time.Duration
	latencies []time.Duration // sorted
}

// replay sends the trace to the replicas in turn, and prints what it measured.
func replay(ctx context.Context, out io.Writer, s *sandbox, t *trace) error {
	fmt.Fprintf(out, "%d requests for %d keys, from %d clients.\n", len(t.ids), t.products, replayShoppers)
	fmt.Fprintf(out, "%d HTTP replicas over SQLite and %s, starting cold.\n\n", replicas, s.redisName())

	var r replayed
	cfg := setup{products: t.products, ttl: time.Hour, log: slog.Default()}
	if err := withFleet(ctx, s, newCoherent, cfg, func(ctx context.Context, f *fleet) { r = measure(ctx, f, t) }); err != nil {
		return err
	}
	r.print(out)
	if r.seen.failed > 0 {
		return fmt.Errorf("%d requests failed", r.seen.failed)
	}
	return nil
}

func measure(ctx context.Context, f *fleet, t *trace) replayed {
	bar := newProgressBar(len(t.ids))
	defer bar.Close()

	latencies := make([]time.Duration, len(t.ids))
	start := time.Now()
	seen := crowd(ctx, replayShoppers, len(t.ids), func(i int) tally {
		sent := time.Now()
		seen := f.view(ctx, i, t.ids[i])
		latencies[i] = time.Since(sent)
		_ = bar.Add(1) // a broken terminal is no reason to stop
		return seen
	})
	elapsed := time.Since(start)
	slices.Sort(latencies)
	return replayed{seen, f.tiers(), f.db.takeLoad().queries, elapsed, latencies}
}

func newProgressBar(requests int) *progressbar.ProgressBar {
	stderr, err := os.Stderr.Stat()
	onTerminal := err == nil && stderr.Mode()&os.ModeCharDevice != 0
	return progressbar.NewOptions(requests,
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetVisibility(onTerminal),
		progressbar.OptionSetDescription("replaying"),
		progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish(),
	)
}

func (r replayed) print(out io.Writer) {
	share := func(tier string, n int) {
		fmt.Fprintf(out, "    %-10s %9d %6.1f%%\n", tier, n, 100*float64(n)/float64(r.seen.reads))
	}
	fmt.Fprintln(out, "Answered by")
	share("L1", r.tiers.local)
	share("Redis", r.tiers.redis)
	share("database", r.tiers.database)

	fmt.Fprintln(out, "Latency, with HTTP and queueing")
	for _, p := range []float64{50, 90, 99, 99.9} {
		latency := r.latencies[int(p/100*float64(len(r.latencies)))]
		fmt.Fprintf(out, "    p%-9g %9.2f ms\n", p, latency.Seconds()*1000)
	}
	fmt.Fprintf(out, "\nThe %d requests that needed the database shared %d queries.\n", r.tiers.database, r.queries)
	fmt.Fprintf(out, "%d failed; %.1f s in all, %.0f requests/s.\n",
		r.seen.failed, r.elapsed.Seconds(), float64(r.seen.reads)/r.elapsed.Seconds())
}
