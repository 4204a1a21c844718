// Package studies holds the measurements that are not throughput races: hit
// ratios, lags, and the cost of an outage, of an entry and of a fleet.
//
// A study that needs Redis starts a server of its own.
package studies

import (
	"context"
	"fmt"
	"io"
	"regexp"

	"github.com/tiercache/tiercache/internal/redistest"
)

// Run runs the studies whose names match pattern, and prints each as a titled
// Markdown table. tracesDir holds the access traces, as *.keys.gz, for hit-ratio.
func Run(ctx context.Context, tb redistest.TB, w io.Writer, pattern *regexp.Regexp, tracesDir string) error {
	for _, study := range []struct {
		name string
		run  func(*lab)
	}{
		{"hit-ratio", func(l *lab) { replayTraces(l, tracesDir); replayScan(l) }},
		{"lag", func(l *lab) { l.scope(invalidationLag); stampedeLag(l) }},
		{"bystanders", bystanders},
		{"outage", outage},
		{"memory", func(l *lab) { entryMemory(l); fixedMemory(l) }},
		{"clear", clearing},
		{"fleet", fleet},
	} {
		if !pattern.MatchString(study.name) {
			continue
		}
		if err := conduct(ctx, tb, w, study.run); err != nil {
			return fmt.Errorf("study %s: %w", study.name, err)
		}
	}
	return nil
}
