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
	workloads  *regexp.Regexp // nil for the default ones
	contenders []string
	rounds     int
	duration   time.Duration
	cpuProfile string
	charts     string
	markdown   bool
	studies    *regexp.Regexp // nil to run workloads
	traces     string
}

func parseFlags() (options, error) {
	var known []string
	for _, c := range productReaders {
		known = append(known, c.name)
	}

	var opts options
	regexpVar(&opts.workloads, "workloads", "run the workloads whose names match this `regexp`, not the default ones; . runs all")
	names := flag.String("contenders", strings.Join(known, ","), "run only the contenders in this comma-separated `list`")
	flag.IntVar(&opts.rounds, "rounds", 5, "turns for each contender in each workload")
	flag.DurationVar(&opts.duration, "duration", time.Second, "measured length of a turn")
	flag.StringVar(&opts.cpuProfile, "cpuprofile", "", "write a CPU profile of tiercache's turns, which slows them, to `file`")
	flag.StringVar(&opts.charts, "charts", "", "write an SVG chart of each workload that is run into `directory`")
	flag.BoolVar(&opts.markdown, "markdown", false, "print the summary as a Markdown table, and the rest on standard error")
	regexpVar(&opts.studies, "studies", "run the studies whose names match this `regexp`, instead of workloads")
	flag.StringVar(&opts.traces, "traces", "", "the `directory` of access traces for -studies")
	flag.Usage = printUsage
	flag.Parse()

	opts.contenders = strings.Split(*names, ",")
	for _, name := range opts.contenders {
		if !slices.Contains(known, name) {
			return opts, fmt.Errorf("-contenders: %q is not one of %s", name, strings.Join(known, ", "))
		}
	}
	switch {
	case flag.NArg() > 0:
		return opts, fmt.Errorf("unexpected argument %q", flag.Arg(0))
	case opts.studies != nil && (opts.workloads != nil || opts.charts != "" || opts.markdown || opts.cpuProfile != ""):
		return opts, errors.New("-studies does not go with -workloads, -charts, -markdown or -cpuprofile")
	case opts.markdown && !slices.Contains(opts.contenders, subjectName):
		return opts, errors.New("-markdown needs tiercache among the contenders")
	case opts.rounds <= 0 || opts.duration <= 0:
		return opts, errors.New("-rounds and -duration must be positive")
	case opts.cpuProfile != "" && !slices.Contains(opts.contenders, subjectName):
		return opts, errors.New("-cpuprofile needs tiercache among the contenders")
	}
	return opts, nil
}

func regexpVar(re **regexp.Regexp, name, help string) {
	flag.Func(name, help, func(text string) (err error) {
		*re, err = regexp.Compile(text)
		return err
	})
}

func printUsage() {
	out := flag.CommandLine.Output()
	fmt.Fprintln(out, "Usage: go run . [flags]\n\nFlags:")
	flag.PrintDefaults()
	list := func(title string, workloads []workload) {
		fmt.Fprintf(out, "\n%s:\n", title)
		for _, w := range workloads {
			fmt.Fprintf(out, "  %-20s %s\n", w.name, w.about)
		}
	}
	list("Default workloads", defaultWorkloads)
	list("Variants", variantWorkloads())
	list("Other calls", callWorkloads())
}
