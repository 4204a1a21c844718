package studies

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

const traceSuffix = ".keys.gz"

func replayTraces(l *lab, dir string) {
	const title = "Hit ratio on real traces"
	paths, err := filepath.Glob(filepath.Join(dir, "*"+traceSuffix))
	l.must(err)
	if len(paths) == 0 {
		l.heading(title, fmt.Sprintf("Skipped: there is no *%s in %q.", traceSuffix, dir))
		return
	}
	hitRatioTable(l, title, "Each cache has room for 2.5%, 10% and 25% of the trace's keys.", "Trace")
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), traceSuffix)
		trace, err := readTrace(path)
		if err != nil {
			l.Fatalf("trace %s: %v", name, err)
		}
		keys := distinct(trace)
		if keys < 40 {
			l.Fatalf("trace %s has only %d keys", name, keys)
		}
		for _, entries := range []int{keys / 40, keys / 10, keys / 4} {
			l.scope(func(l *lab) { comparePolicies(l, name, entries, trace, func(int) bool { return true }) })
		}
	}
}

func replayScan(l *lab) {
	const hotKeys, entries, hotReads = 10_000, 5000, 100_000
	hitRatioTable(l, "Hit ratio under a scan",
		fmt.Sprintf("Zipf reads of %s warm keys, among reads of keys that never repeat. Only the former count.", format(hotKeys)),
		"Scanned keys per hot read")
	ids := zipfIDs(2*hotReads, hotKeys)
	for _, scanned := range []int{0, 1, 4} {
		var trace []string
		for i, id := range ids {
			trace = append(trace, keyOf(id))
			if i >= hotReads { // the first half warms the cache
				for range scanned {
					trace = append(trace, keyOf(hotKeys+len(trace)))
				}
			}
		}
		hot := func(i int) bool { return i >= hotReads && (i-hotReads)%(1+scanned) == 0 }
		l.scope(func(l *lab) { comparePolicies(l, format(scanned), entries, trace, hot) })
	}
}

func hitRatioTable(l *lab, title, caption, subject string) {
	l.table(title, caption+" The distance is in points, from the better of LRU and otter.",
		subject, "Entries", "tiercache", "LRU", "otter", "Ristretto", "Distance", "We held: mean", "most")
}

// comparePolicies replays trace through each policy, and prints the hit ratios
// of the reads whose positions count.
func comparePolicies(l *lab, name string, entries int, trace []string, counts func(i int) bool) {
	replay := func(read policy) share {
		l.must(l.ctx.Err())
		var hits, reads share
		for i, key := range trace {
			if hit := read(key); counts(i) {
				reads++
				if hit {
					hits++
				}
			}
		}
		return hits / reads
	}
	tier := newLocalTier(l, budgetFor(l, entries, trace))
	ours, lru, otter := replay(tier.read), replay(newLRU(entries)), replay(newOtter(l, entries))
	l.row(name, entries, ours, lru, otter, replay(newRistretto(l, entries)),
		fmt.Sprintf("%+.2f", 100*(ours-max(lru, otter))), tier.usuallyHeld(), slices.Max(tier.held))
}
