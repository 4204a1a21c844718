// Shop runs a product service as three HTTP replicas over SQLite and Redis.
//
// With no flags, it puts a naive cache-aside and tiercache through the classic
// incidents, and prints what it counts. With -trace, it replays a file of keys.
//
//	go run ./examples/shop [-redis URL] [-trace FILE]
//
// To see how the library is used, read package service. This package is only
// the rig around it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/redis/go-redis/v9/logging"
)

func main() {
	redisURL := flag.String("redis", "", "use the Redis at `URL`, such as redis://localhost:6379, under a random key prefix\n(default: an embedded one)")
	tracePath := flag.String("trace", "", "replay `FILE`, with one key per line, plain or gzip\n(default: run the incidents)")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "shop: unexpected argument %q\n", flag.Arg(0))
		flag.Usage()
		os.Exit(2)
	}
	logging.Disable() // go-redis would log every failed dial of the staged outage

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C does not wait for the clean-up

	// Or "shop | head" would end the process before its clean-up.
	signal.Ignore(syscall.SIGPIPE)

	if err := run(ctx, os.Stdout, *redisURL, *tracePath); err != nil {
		fmt.Fprintln(os.Stderr, "shop:", err)
		if ctx.Err() != nil {
			os.Exit(130)
		}
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, redisURL, tracePath string) (err error) {
	var t *trace
	if tracePath != "" {
		if t, err = openTrace(ctx, tracePath); err != nil {
			return err
		}
	}
	s, err := openSandbox(ctx, redisURL)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()

	if t != nil {
		return replay(ctx, out, s, t)
	}
	return compare(ctx, out, s)
}
