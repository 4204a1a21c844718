package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
)

// printMarkdown prints tiercache's figures, and its ratios to the peers.
func printMarkdown(w io.Writer, results []result) {
	fmt.Fprintln(w, "| Workload | ops/s | allocs/op | Redis commands/op | Redis CPU µs/op | Against the fastest Redis peer | Against in-process caches |")
	fmt.Fprintln(w, "|---|--:|--:|--:|--:|---|---|")
	for _, r := range results {
		var marks []string
		for i := range r.scores {
			if peer := &r.scores[i]; !peer.redis {
				marks = append(marks, versus(r, peer))
			}
		}
		m := r.subject().median()
		fmt.Fprintf(w, "| `%s` | %s | %.1f | %.2f | %.2f | %s | %s |\n",
			r.name, humanize.Comma(int64(m.rate)), m.allocs, m.commands, m.redisCPU,
			versus(r, r.rival(true)), cmp.Or(strings.Join(marks, ", "), "-"))
	}
}
