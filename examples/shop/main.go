// Shop is a small shop over SQLite and Redis.
//
// With -serve, it keeps running as an HTTP server. With no flags, it puts a naive
// cache-aside and tiercache through the classic incidents on three replicas, and
// prints what it counts. With -trace, it replays a file of keys.
//
//	go run ./examples/shop [-redis URL] [-serve ADDR | -trace FILE]
//
// To see how the library is used, read serve.go and package service. The other
// files here are the rig for the incidents and the replay.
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

// options are the command's flags.
type options struct{ redisURL, addr, tracePath string }

func parseFlags() (o options) {
	flag.StringVar(&o.redisURL, "redis", "", "use the Redis at `URL`, such as redis://localhost:6379, under a random key prefix\n(default: an embedded one)")
	flag.StringVar(&o.addr, "serve", "", "serve the shop at `ADDR`, such as localhost:8080, until interrupted\n(default: run the incidents)")
	flag.StringVar(&o.tracePath, "trace", "", "replay `FILE`, with one key per line, plain or gzip\n(default: run the incidents)")
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		fmt.Fprintf(os.Stderr, "shop: unexpected argument %q\n", flag.Arg(0))
	case o.addr != "" && o.tracePath != "":
		fmt.Fprintln(os.Stderr, "shop: give -serve or -trace, not both")
	default:
		return o
	}
	flag.Usage()
	os.Exit(2)
	return o
}

func main() {
	o := parseFlags()
	logging.Disable() // go-redis would log every failed dial of the staged outage

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C does not wait for the clean-up

	// Or "shop | head" would end the process before its clean-up.
	signal.Ignore(syscall.SIGPIPE)

	if err := run(ctx, os.Stdout, o); err != nil {
		fmt.Fprintln(os.Stderr, "shop:", err)
		if ctx.Err() != nil {
			os.Exit(130)
		}
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, o options) (err error) {
	var t *trace
	if o.tracePath != "" {
		if t, err = openTrace(ctx, o.tracePath); err != nil {
			return err
		}
	}
	s, err := openSandbox(ctx, o.redisURL)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()

	switch {
	case o.addr != "":
		return serve(ctx, out, s, o.addr)
	case t != nil:
		return replay(ctx, out, s, t)
	default:
		return compare(ctx, out, s)
	}
}
