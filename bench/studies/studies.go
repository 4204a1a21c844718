// Package studies holds the measurements that are not throughput races.
package studies

import (
	"context"
	"io"
	"regexp"

	"github.com/tiercache/tiercache/internal/redistest"
)

// Run runs the studies whose names match pattern, and prints each as a titled Markdown table.
func Run(ctx context.Context, tb redistest.TB, w io.Writer, pattern *regexp.Regexp, tracesDir string) error {
	return nil
}
