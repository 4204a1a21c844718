package main

import (
	"fmt"
	"io"
	"runtime"
	"slices"

	"github.com/dustin/go-humanize"
)

func printHeading(w io.Writer, redisVersion string, opts options) {
	fmt.Fprintf(w, "%s %s/%s, GOMAXPROCS %d, Redis %s on loopback; medians of %d x %v\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, cores, redisVersion, opts.rounds, opts.duration)
	fmt.Fprintln(w, "Redis's commands, those within scripts included, and its CPU time are summed over its primaries.")
}

func printResult(w io.Writer, r result) {
	fmt.Fprintf(w, "\n%s: %s\n", r.name, r.about)
	fmt.Fprintf(w, "  %-14s %13s %10s %8s %8s %12s   %s\n",
		"", "ops/s", "allocs/op", "B/op", "cmds/op", "Redis µs/op", "tiercache's ratio (range)")
	subject := r.subject()
	for i := range r.scores {
		s := &r.scores[i]
		m := s.median()
		fmt.Fprintf(w, "  %-14s %13s %10.2f %8.0f %8.2f %12.2f",
			s.name, humanize.Comma(int64(m.rate)), m.allocs, m.bytes, m.commands, m.redisCPU)
		if subject != nil && s != subject {
			x := subject.over(s)
			fmt.Fprintf(w, "   %5.2fx (%.2f-%.2f)", x.median, x.low, x.high)
		}
		fmt.Fprintln(w)
	}
}

func printSummary(w io.Writer, results []result) {
	compared := func(r result) bool { return r.subject() != nil && len(r.scores) > 1 }
	if !slices.ContainsFunc(results, compared) {
		return
	}
	const row = "%-20s %-24s %s\n"
	fmt.Fprintf(w, "\n"+row, "tiercache over", "the fastest Redis peer", "the fastest in-process cache")
	for _, r := range results {
		fmt.Fprintf(w, row, r.name, versus(r, r.rival(true)), versus(r, r.rival(false)))
	}
}

func versus(r result, peer *score) string {
	if peer == nil {
		return "-"
	}
	return fmt.Sprintf("%.2fx %s", r.subject().over(peer).median, peer.name)
}
