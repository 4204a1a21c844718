package studies

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// table begins a Markdown table, to which row adds.
func (l *lab) table(title, caption string, columns ...any) {
	l.heading(title, caption)
	l.row(columns...)
	fmt.Fprintf(l.out, "|---|%s\n", strings.Repeat("--:|", len(columns)-1))
}

func (l *lab) heading(title, caption string) {
	fmt.Fprintf(l.out, "\n### %s\n\n%s\n\n", title, caption)
}

func (l *lab) row(cells ...any) {
	for _, cell := range cells {
		fmt.Fprintf(l.out, "| %s ", format(cell))
	}
	fmt.Fprintln(l.out, "|")
}

type (
	share    float64 // of one
	byteSize float64
)

func format(cell any) string {
	switch v := cell.(type) {
	case int:
		return humanize.Comma(int64(v))
	case float64:
		return humanize.CommafWithDigits(v, 1)
	case share:
		return fmt.Sprintf("%.2f%%", 100*v)
	case byteSize:
		return humanize.SIWithDigits(float64(v), 1, "B")
	case time.Duration:
		return humanize.SIWithDigits(v.Seconds(), 1, "s")
	}
	return fmt.Sprint(cell)
}
