package main

import (
	"fmt"
	"os"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// progress shows a match's turns on a terminal. It draws only between turns,
// and a failure to draw is no reason to stop measuring.
type progress struct {
	bar *progressbar.ProgressBar
}

func newProgress(turns int) progress {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return progress{progressbar.DefaultSilent(int64(turns))}
	}
	return progress{progressbar.NewOptions(turns,
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetWidth(20),
		progressbar.OptionShowCount(),
		progressbar.OptionClearOnFinish(),
	)}
}

func (p progress) begin(workload, contender string) {
	p.bar.Describe(fmt.Sprintf("%s: %-14s", workload, contender))
}

func (p progress) advance() { _ = p.bar.Add(1) }

func (p progress) close() { _ = p.bar.Finish() }
