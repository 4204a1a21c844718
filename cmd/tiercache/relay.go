package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/tiercache/tiercache/invalidate/outbox"
	"github.com/tiercache/tiercache/tiered"
)

type relayFlags struct {
	outbox       outbox.Config
	create, once bool
}

func (a *app) relayCommand() *cobra.Command {
	var f relayFlags
	cmd := &cobra.Command{
		Use:   "relay [DATABASE]",
		Short: "Deliver the invalidations in an outbox table",
		Long: "Deliver the invalidations in an outbox table, and remove them.\n" +
			"DATABASE is a postgres:// or mysql:// URL, or sqlite:FILE. The default is $" + envDatabase + ".",
		Example: `  tiercache relay postgres://app@localhost/shop
  tiercache relay --once sqlite:shop.db`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			database := argOrEnv(args, envDatabase)
			if database == "" {
				return usagef("name a database, as an argument or in %s", envDatabase)
			}
			err := a.relay(cmd.Context(), database, f)
			if f.once {
				return err
			}
			return unlessStopped(cmd.Context(), err)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.outbox.Table, "table", outbox.DefaultTable, "the outbox's table")
	flags.DurationVar(&f.outbox.Interval, "interval", 100*time.Millisecond, "how often to look for rows")
	flags.BoolVar(&f.create, "create", false, "create the table if it does not exist")
	flags.BoolVar(&f.once, "once", false, "deliver the rows that are there, and exit")
	return cmd
}

func argOrEnv(args []string, variable string) string {
	if len(args) > 0 {
		return args[0]
	}
	return os.Getenv(variable)
}

func (a *app) relay(ctx context.Context, database string, f relayFlags) error {
	rdb, err := a.openRedis(a.redisURL)
	if err != nil {
		return err
	}
	defer rdb.Close()
	db, dialect, err := openDatabase(database, f.create)
	if err != nil {
		return usagef("the database's URL: %w", err)
	}
	defer db.Close()
	log := a.logger()
	f.outbox.Dialect, f.outbox.Logger = dialect, log
	box, err := outbox.New(f.outbox)
	if err != nil {
		return withCode(exitUsage, err)
	}
	pending, err := a.checkTable(ctx, box, db, f.create)
	if err != nil {
		return withCode(exitUnavailable, err)
	}
	client, err := a.newClient(rdb, log)
	if err != nil {
		return err
	}
	defer client.Close() // what it could not deliver is still in the table

	if f.once {
		return a.drain(ctx, box, db, client)
	}
	log.Info("relaying", "table", f.outbox.Table, "pending", pending)
	return box.Relay(ctx, db, client)
}

// checkTable finds a wrong URL or table now, which the relay would only log.
func (a *app) checkTable(ctx context.Context, box *outbox.Outbox, db *sql.DB, create bool) (pending int64, err error) {
	pingCtx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	if err := db.PingContext(pingCtx); err != nil {
		return 0, fmt.Errorf("connecting to the database: %w", err)
	}
	if create {
		if _, err := db.ExecContext(ctx, box.Schema()); err != nil {
			return 0, fmt.Errorf("creating the table: %w", err)
		}
	}
	if pending, err = box.Pending(ctx, db); err != nil {
		return 0, fmt.Errorf("%w (--table names the table, and --create makes it)", err)
	}
	return pending, nil
}

// drain gives up on an outage of Redis, for which Drain itself would wait.
func (a *app) drain(ctx context.Context, box *outbox.Outbox, db *sql.DB, client *tiered.Client) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for ticks := time.Tick(a.timeout); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				if outage := client.Stats().Outage; outage != nil {
					cancel(outage)
				}
			}
		}
	}()
	delivered, err := box.Drain(ctx, db, client)
	if err != nil && !errors.Is(err, outbox.ErrUnreadable) {
		return withCode(exitUnavailable, cmp.Or(context.Cause(ctx), err))
	}
	return cmp.Or(a.print(drained{delivered}), err)
}

type drained struct {
	Delivered int `json:"delivered"`
}

func (r drained) String() string { return "delivered " + plural(r.Delivered, "row") }
