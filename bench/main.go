// Bench measures tiercache beside other Go caches, on a redis-server of its own.
//
//	go run .
//	go run . -workloads '^redis' -contenders tiercache,rueidis -rounds 9
//	go run . -workloads hot-key -contenders tiercache -cpuprofile cpu.prof
//	go run . -workloads . -rounds 3 -duration 400ms -markdown
//	go run . -charts charts
//	go run . -studies . -traces traces
//
// In each round of a workload every contender takes one turn, and the order
// rotates from round to round. A ratio is the median of the rounds' ratios, so
// that a machine whose speed drifts favours nobody.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/tiercache/tiercache/bench/studies"
)

// ballastBytes stands for the rest of a service's heap. Without it the collector
// would run every few megabytes, and overcharge the contenders that allocate.
const ballastBytes = 64 << 20

func main() {
	opts, err := parseFlags()
	if err == nil {
		err = run(opts)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(opts options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	var o owner
	defer o.close()
	if opts.studies != nil {
		return studies.Run(ctx, &o, os.Stdout, opts.studies, opts.traces)
	}
	return runWorkloads(ctx, &o, opts)
}

func runWorkloads(ctx context.Context, o *owner, opts options) (err error) {
	matches, err := plan(opts)
	if err != nil {
		return err
	}
	profiler, err := newProfiler(opts.cpuProfile)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, profiler.close()) }()

	servers := newServers(o)
	version, err := servers.get(matches[0].topology).version(ctx)
	if err != nil {
		return err
	}

	ballast := make([]byte, ballastBytes)
	defer runtime.KeepAlive(ballast)

	details, summarize := os.Stdout, printSummary
	if opts.markdown {
		details, summarize = os.Stderr, printMarkdown
	}
	printHeading(details, version, opts)
	r := referee{servers: servers, profiler: profiler, rounds: opts.rounds, duration: opts.duration}
	var results []result
	for _, m := range matches {
		res, err := r.play(ctx, m)
		if err != nil {
			return err
		}
		printResult(details, res)
		if opts.charts != "" {
			if err := saveChart(opts.charts, res); err != nil {
				return err
			}
		}
		results = append(results, res)
	}
	summarize(os.Stdout, results)
	return nil
}
