package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/tiercache/tiercache/invalidate/cdc"
	"github.com/tiercache/tiercache/invalidate/cdc/mysql"
	"github.com/tiercache/tiercache/invalidate/cdc/postgres"
)

type followFlags struct {
	rules    []string
	postgres postgres.Config
	mysql    mysql.Config
	stream   cdc.StreamConfig
}

func (a *app) followCommand() *cobra.Command {
	var f followFlags
	cmd := &cobra.Command{
		Use:   "follow --map RULE... [SOURCE]",
		Short: "Invalidate what a database's changes make stale",
		Long: `Invalidate what a database's changes make stale.

SOURCE, or else $` + envSource + `, is one of:
  postgres://...  logical replication
  mysql://...     the binlog of MySQL or MariaDB
  FILE, or -      Canal or Debezium JSON, a message on each line
  redis://...     the same from the Redis Stream that --stream names; with no
                  SOURCE, that stream is on the cache's Redis

A RULE is one of:
  items=item:{id}                the key {id} of the cache "item"
  shop.items=item:{tenant}:{id}  one schema's table, and a composite key
  items=#category:{category_id}  a tag
  items=search:*                 a whole cache`,
		Example: `  tiercache follow --map 'items=item:{id}' postgres://follower@localhost/shop
  tiercache follow --map 'items=item:{id}' --stream shop.public.items
  tiercache follow --map 'items=item:{id}' - < changes.jsonl`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			source := argOrEnv(args, envSource)
			kind, err := kindOf(source, f.stream.Stream)
			if err != nil {
				return err
			}
			for flag, owner := range sourceFlags {
				if cmd.Flags().Changed(flag) && owner != kind {
					return usagef("--%s is for %s, and the source is %s", flag, owner, kind)
				}
			}
			err = a.follow(cmd.Context(), kind, source, f)
			if kind == fromFile && errors.Is(err, context.Canceled) {
				return errors.New("stopped before the end of the file")
			}
			return unlessStopped(cmd.Context(), err)
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&f.rules, "map", nil, "a `rule` from a table to what its rows invalidate; may be repeated")
	flags.StringVar(&f.postgres.Slot, "slot", "", "PostgreSQL: the replication slot (default tiercache)")
	flags.StringVar(&f.postgres.Publication, "publication", "", "PostgreSQL: the publication (default tiercache)")
	flags.Uint32Var(&f.mysql.ServerID, "server-id", 0, "MySQL: this follower's server ID (default a random one)")
	flags.StringVar(&f.mysql.CheckpointKey, "checkpoint", "", "MySQL: the Redis `key` of the position (default <prefix>::binlog)")
	flags.StringVar(&f.stream.Stream, "stream", "", "Redis Stream: its `key`")
	flags.StringVar(&f.stream.Group, "group", "", "Redis Stream: the consumer group (default tiercache)")
	flags.StringVar(&f.stream.Consumer, "consumer", "", "Redis Stream: this follower's name in the group (default the host's)")
	flags.StringVar(&f.stream.Field, "field", "", "Redis Stream: the field that holds the message (default value, or the only one)")
	return cmd
}

type sourceKind string

const (
	fromFile     sourceKind = "a file"
	fromStdin    sourceKind = "standard input"
	fromPostgres sourceKind = "PostgreSQL"
	fromMySQL    sourceKind = "MySQL"
	fromStream   sourceKind = "a Redis Stream"
)

// sourceFlags are the flags that only one kind of source takes.
var sourceFlags = map[string]sourceKind{
	"slot": fromPostgres, "publication": fromPostgres,
	"server-id": fromMySQL, "checkpoint": fromMySQL,
	"stream": fromStream, "group": fromStream, "consumer": fromStream, "field": fromStream,
}

func kindOf(source, stream string) (sourceKind, error) {
	switch {
	case source == "" && stream != "":
		return fromStream, nil
	case source == "":
		return "", usagef("name a source, as an argument or in %s; - is standard input", envSource)
	case source == "-":
		return fromStdin, nil
	case !strings.Contains(source, "://"):
		return fromFile, nil
	}
	u, err := parseURL(source)
	if err != nil {
		return "", usagef("the source's URL: %w", err)
	}
	switch u.Scheme {
	case "postgres", "postgresql":
		return fromPostgres, nil
	case "mysql", "mariadb":
		return fromMySQL, nil
	case "redis", "rediss", "unix":
		if stream == "" {
			return "", usagef("a source on Redis needs --stream")
		}
		return fromStream, nil
	}
	return "", usagef("the source's URL must start with postgres://, mysql://, redis:// or rediss://")
}

func (a *app) follow(ctx context.Context, kind sourceKind, where string, f followFlags) error {
	rules, err := parseRules(f.rules)
	if err != nil {
		return err
	}
	rdb, err := a.openRedis(a.redisURL)
	if err != nil {
		return err
	}
	defer rdb.Close()
	log := a.logger()

	var source cdc.Source
	switch kind {
	case fromStdin:
		source = cdc.Lines(os.Stdin, log)
	case fromFile:
		file, err := os.Open(where)
		if err != nil {
			return withCode(exitUsage, err)
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.IsDir() {
			return usagef("%s is a directory", where)
		}
		source = cdc.Lines(file, log)
	case fromPostgres:
		f.postgres.URL, f.postgres.Logger = where, log
		source, err = postgres.New(f.postgres)
	case fromMySQL:
		f.mysql.URL, f.mysql.Redis, f.mysql.Logger = where, rdb, log
		f.mysql.CheckpointKey = cmp.Or(f.mysql.CheckpointKey, a.prefix+"::binlog")
		source, err = mysql.New(f.mysql)
	case fromStream:
		holder := rdb
		if where != "" {
			if holder, err = a.openSourceRedis(where); err != nil {
				return err
			}
			defer holder.Close()
		}
		f.stream.Logger = log
		source, err = cdc.RedisStream(holder, f.stream)
	}
	if err != nil {
		return withCode(exitUsage, err)
	}
	return a.runFollower(ctx, rdb, log, source, rules)
}

func parseRules(texts []string) (rules []cdc.Rule, err error) {
	if len(texts) == 0 {
		return nil, usagef("give at least one rule, such as --map 'items=item:{id}'")
	}
	for _, text := range texts {
		rule, err := cdc.ParseRule(text)
		if err != nil {
			return nil, withCode(exitUsage, err)
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// openSourceRedis lends the --tls flags to the source only if it has a use for them.
func (a *app) openSourceRedis(rawURL string) (redis.UniversalClient, error) {
	var files tlsFiles
	if strings.HasPrefix(rawURL, "rediss:") {
		files = a.tls
	}
	rdb, err := newRedis(rawURL, files)
	if err != nil {
		return nil, usagef("the source's URL: %w", err)
	}
	return rdb, nil
}

func (a *app) runFollower(ctx context.Context, rdb redis.UniversalClient, log *slog.Logger, source cdc.Source, rules []cdc.Rule) error {
	client, err := a.newClient(rdb, log)
	if err != nil {
		return err
	}
	defer client.Close() // the source has not moved past what is undelivered
	follower, err := cdc.NewFollower(client, log, rules...)
	if err != nil {
		return withCode(exitUsage, err)
	}
	counted := &counter{Sink: follower}
	err = source.Run(ctx, counted)
	if err != nil && ctx.Err() == nil && !errors.Is(err, cdc.ErrUnreadable) {
		return withCode(exitUnavailable, err)
	}
	return cmp.Or(a.print(counted), err)
}

// A counter counts the delivered changes of the tables that have a rule.
type counter struct {
	cdc.Sink `json:"-"`
	Changes  int `json:"changes"`
}

func (c *counter) Deliver(ctx context.Context, changes []cdc.Change) error {
	if err := c.Sink.Deliver(ctx, changes); err != nil {
		return err
	}
	for _, change := range changes {
		if change.Table != "" && c.Wants(change.Schema, change.Table) {
			c.Changes++
		}
	}
	return nil
}

func (c *counter) String() string { return "followed " + plural(c.Changes, "change") }
