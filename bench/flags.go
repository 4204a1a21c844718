package main

import (
	"errors"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

type options struct {
	workloads  *regexp.Regexp
	contenders []string
	rounds     int
	duration   time.Duration
	cpuProfile string
}

func parseFlags() (options, error) {
	var known []string
	for _, c := range contenders[product]() {
		known = append(known, c.name)
	}

	var opts options
	pattern := flag.String("workloads", "", "run only the workloads whose names match this `regexp`")
	names := flag.String("contenders", strings.Join(known, ","), "run only the contenders in this comma-separated `list`")
	flag.IntVar(&opts.rounds, "rounds", 5, "turns for each contender in each workload")
	flag.DurationVar(&opts.duration, "duration", time.Second, "measured length of a turn")
	flag.StringVar(&opts.cpuProfile, "cpuprofile", "", "write a CPU profile of tiercache's turns, which slows them, to `file`")
	flag.Usage = usage
	flag.Parse()

	var err error
	if opts.workloads, err = regexp.Compile(*pattern); err != nil {
		return opts, fmt.Errorf("-workloads: %w", err)
	}
	opts.contenders = strings.Split(*names, ",")
	for _, name := range opts.contenders {
		if !slices.Contains(known, name) {
			return opts, fmt.Errorf("-contenders: %q is not one of %s", name, strings.Join(known, ", "))
		}
	}
	switch {
	case flag.NArg() > 0:
		return opts, fmt.Errorf("unexpected argument %q", flag.Arg(0))
	case opts.rounds <= 0 || opts.duration <= 0:
		return opts, errors.New("-rounds and -duration must be positive")
	case opts.cpuProfile != "" && !slices.Contains(opts.contenders, subjectName):
		return opts, errors.New("-cpuprofile needs tiercache among the contenders")
	}
	return opts, nil
}

func usage() {
	out := flag.CommandLine.Output()
	fmt.Fprintln(out, "Usage: go run . [flags]\n\nFlags:")
	flag.PrintDefaults()
	fmt.Fprintln(out, "\nWorkloads:")
	for _, w := range workloads {
		fmt.Fprintf(out, "  %-14s %s\n", w.name, w.about)
	}
}
