package main

import (
	"bytes"
	"cmp"
	"fmt"
	"html"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The layout of a chart, in pixels.
const (
	chartWidth, margin = 720, 20
	barsLeft, barsTop  = 140, 68
	longestBar         = 430
	barHeight, rowStep = 18, 26
)

// A chart brings its own background, so it reads the same on any page.
const (
	paper, border, ink, faintInk = "#ffffff", "#d0d7de", "#1f2328", "#59636e"

	subjectColor, redisPeerColor, inProcessColor = "#0969da", "#6e7781", "#c8d1da"
)

func saveChart(dir string, r result) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	var svg bytes.Buffer
	drawChart(&svg, r)
	return os.WriteFile(filepath.Join(dir, strings.ReplaceAll(r.name, "/", "-")+".svg"), svg.Bytes(), 0o644)
}

// drawChart draws a bar for each contender, the fastest first.
func drawChart(w io.Writer, r result) {
	scores := slices.SortedFunc(slices.Values(r.scores), func(a, b score) int {
		return cmp.Compare(b.median().rate, a.median().rate)
	})
	text := func(x, y int, color, attrs, s string) {
		fmt.Fprintf(w, `<text x="%d" y="%d" fill="%s" %s>%s</text>`+"\n", x, y, color, attrs, html.EscapeString(s))
	}

	height := barsTop + len(scores)*rowStep + margin/2
	fmt.Fprintf(w, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" `+
		`role="img" font-family="Helvetica, Arial, sans-serif" font-size="13">`+"\n", chartWidth, height)
	fmt.Fprintf(w, "<title>%s</title>\n", html.EscapeString(r.name+": "+r.about))
	fmt.Fprintf(w, `<rect x="0.5" y="0.5" width="%d" height="%d" rx="6" fill="%s" stroke="%s"/>`+"\n",
		chartWidth-1, height-1, paper, border)
	text(margin, 30, ink, `font-size="14" font-weight="bold"`, r.name+": operations a second")
	text(margin, 50, faintInk, `font-size="12"`, strings.ToUpper(r.about[:1])+r.about[1:])

	for i, s := range scores {
		rate, y := s.median().rate, barsTop+i*rowStep
		length := max(1, int(longestBar*rate/scores[0].median().rate))
		color, weight, label := redisPeerColor, "", shortRate(rate)
		switch {
		case s.name == subjectName:
			color, weight = subjectColor, `font-weight="bold"`
		case !s.redis:
			color, label = inProcessColor, label+" (no Redis)"
		}
		text(barsLeft-10, y+14, ink, `text-anchor="end" `+weight, s.name)
		fmt.Fprintf(w, `<rect x="%d" y="%d" width="%d" height="%d" rx="2" fill="%s"/>`+"\n", barsLeft, y, length, barHeight, color)
		text(barsLeft+length+8, y+14, ink, weight, label)
	}
	fmt.Fprintln(w, "</svg>")
}

func shortRate(rate float64) string {
	switch {
	case rate >= 1e6:
		return fmt.Sprintf("%.1f M", rate/1e6)
	case rate >= 1e3:
		return fmt.Sprintf("%.1f k", rate/1e3)
	}
	return fmt.Sprintf("%.0f", rate)
}
