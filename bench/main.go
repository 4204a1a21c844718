// Bench measures tiercache beside other Go caches, on a redis-server of its own.
//
//	go run .
//	go run . -workloads '^redis' -contenders tiercache,rueidis -rounds 9
//	go run . -workloads hot-key -contenders tiercache -cpuprofile cpu.prof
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

func run(opts options) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	matches, err := plan(opts)
	if err != nil {
		return err
	}
	profiler, err := newProfiler(opts.cpuProfile)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, profiler.close()) }()

	server := startServer()
	defer server.close()
	version, err := server.version(ctx)
	if err != nil {
		return err
	}

	ballast := make([]byte, ballastBytes)
	defer runtime.KeepAlive(ballast)

	printHeading(os.Stdout, version, opts)
	r := referee{server: server, profiler: profiler, rounds: opts.rounds, duration: opts.duration}
	var results []result
	for _, m := range matches {
		res, err := r.play(ctx, m)
		if err != nil {
			return err
		}
		printResult(os.Stdout, res)
		results = append(results, res)
	}
	printSummary(os.Stdout, results)
	return nil
}
