// Tiercache invalidates and examines the caches that package tiered keeps in
// Redis. It follows a database's log of changes, relays an outbox, and answers an
// operator's questions. See docs/cli.md, or run "tiercache help".
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"
)

// The variables that stand in for arguments, and keep passwords out of ps.
const (
	envRedis    = "TIERCACHE_REDIS"
	envPrefix   = "TIERCACHE_PREFIX"
	envSource   = "TIERCACHE_SOURCE"
	envDatabase = "TIERCACHE_DATABASE"
)

func main() {
	logging.Disable() // go-redis would write a line for each failed dial

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	a := &app{stdout: os.Stdout, stderr: os.Stderr}
	if err := a.command().ExecuteContext(ctx); err != nil {
		if !a.running {
			err = withCode(exitUsage, err)
			a.json = a.json || slices.Contains(os.Args, "--json") // cobra stops at the first mistake
		}
		given := append([]string{os.Getenv(envRedis), os.Getenv(envSource), os.Getenv(envDatabase)}, os.Args[1:]...)
		a.printError(redact(err.Error(), given), codeOf(err))
		os.Exit(codeOf(err))
	}
}

func (a *app) command() *cobra.Command {
	root := &cobra.Command{
		Use:   "tiercache",
		Short: "Invalidate and examine tiercache's caches",
		Long: `Invalidate and examine tiercache's caches.

Redis URLs:
  redis://user:password@host:6379/0                   rediss:// for TLS
  redis://host:6379?cluster=true&addr=other:6379      a Cluster
  redis://sentinel:26379?master_name=main&password=p  under Sentinel

Exit codes: 0 done, 1 failed, 2 wrong usage, 3 a server cannot be used, 4 no value.`,
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(*cobra.Command, []string) error {
			a.running = true
			return a.settle()
		},
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}

	// The variables are not the flags' defaults, which the help would print.
	flags := root.PersistentFlags()
	flags.StringVar(&a.redisURL, "redis", "", "`URL` of Redis (default $"+envRedis+", or "+defaultRedis+")")
	flags.StringVar(&a.prefix, "prefix", "", "the application's ClientConfig.Prefix (default $"+envPrefix+", or tc)")
	flags.StringVar(&a.tls.ca, "tls-ca", "", "PEM `file` of the authorities to trust for rediss://")
	flags.StringVar(&a.tls.cert, "tls-cert", "", "PEM `file` of a client certificate for rediss://")
	flags.StringVar(&a.tls.key, "tls-key", "", "PEM `file` of that certificate's key")
	flags.DurationVar(&a.timeout, "timeout", 5*time.Second, "how long to wait for a server")
	flags.BoolVar(&a.json, "json", false, "write results, logs and errors as JSON, one object a line")

	root.AddCommand(a.followCommand(), a.relayCommand(), a.invalidateCommand(), a.inspectCommand(), a.watchCommand(), a.doctorCommand())
	return root
}

// unlessStopped drops the error of a command that runs until a signal, if one came.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))) {
		return nil
	}
	return err
}
