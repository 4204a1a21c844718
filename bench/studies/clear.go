package studies

import (
	"runtime"
	"time"

	"github.com/tiercache/tiercache/internal/redistest"
	"github.com/tiercache/tiercache/tiered"
)

func clearing(l *lab) {
	l.table("Clear and tags",
		"Every entry is in Redis and in memory, and has the tag. Neither call frees them, so its repeats face as many.",
		"Call", "Entries", "First", "Median of repeats")
	for _, entries := range []int{10, 1_000_000} {
		l.scope(func(l *lab) { clearEntries(l, entries) })
	}
}

func clearEntries(l *lab, entries int) {
	const tag, calls = "all", 101
	cfg := config(newInt)
	cfg.Tags = func(string, int) []string { return []string{tag} }
	cfg.LocalBytes = 1 << 30 // room for all
	n := newNode(l, redistest.Start(l).Addr(), cfg)
	n.fill(entries)
	runtime.GC() // so that the garbage of filling is not charged to the first call

	measure := func(name string, call func() error) {
		n.get(0) // a witness that the call has an effect
		held := n.Stats().LocalEntries
		took := make(latencies, calls)
		for i := range took {
			start := time.Now()
			l.must(call())
			took[i] = time.Since(start)
		}
		_, survived, err := n.Peek(l.ctx, keyOf(0))
		l.must(err)
		if survived {
			l.Fatalf("an entry survived %s", name)
		}
		l.row(name, held, took[0], took[1:].percentile(50))
	}
	measure("Invalidate(Tag)", func() error { return n.client.Invalidate(l.ctx, tiered.Tag(tag)) })
	measure("Clear", func() error { return n.Clear(l.ctx) })
}
