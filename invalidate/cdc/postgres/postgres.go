// Package postgres is a [cdc.Source] that reads the logical replication stream
// of PostgreSQL 13 or later, with the built-in pgoutput plugin.
//
// Its position is a replication slot, which it creates, as it does the
// publication. The server keeps its log from that position on, so drop the slot
// of a follower that is gone for good.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tiercache/tiercache/invalidate/cdc"
)

// Config configures a source. Only URL is required.
type Config struct {
	// URL is the primary server and the database, as a URL or as keyword=value
	// pairs. The user needs the REPLICATION attribute.
	URL string
	// Slot names the replication slot. Of the followers that share one, one works
	// and the others stand by. The default is "tiercache".
	Slot string
	// Publication names the publication. The default is "tiercache".
	Publication string
	// Logger is told of connections and retries. The default is [slog.Default].
	Logger *slog.Logger
}

const (
	defaultName    = "tiercache"
	connectTimeout = 10 * time.Second
	minBackoff     = 50 * time.Millisecond
	maxBackoff     = 5 * time.Second
)

// validName is the server's rule for slots. Such a name needs no escaping.
var validName = regexp.MustCompile(`^[a-z0-9_]{1,63}$`)

type source struct {
	conn              *pgx.ConnConfig
	slot, publication string
	log               *slog.Logger
	checkInterval     time.Duration // between looks at the catalog while streaming
}

// New returns a source. It connects only when it is run.
func New(cfg Config) (cdc.Source, error) {
	s := &source{
		slot:          cmp.Or(cfg.Slot, defaultName),
		publication:   cmp.Or(cfg.Publication, defaultName),
		checkInterval: 5 * time.Second,
	}
	s.log = cmp.Or(cfg.Logger, slog.Default()).With("slot", s.slot)
	var err error
	s.conn, err = parseURL(cfg.URL)
	if err := errors.Join(err, checkName("Slot", s.slot), checkName("Publication", s.publication)); err != nil {
		return nil, fmt.Errorf("postgres: %w", err)
	}
	return s, nil
}

func checkName(setting, name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("setting %s must be at most 63 lower-case letters, digits and underscores", setting)
	}
	return nil
}

func parseURL(url string) (*pgx.ConnConfig, error) {
	if url == "" {
		return nil, errors.New("setting URL is required")
	}
	// The parser's error quotes the URL. And an '@' where none belongs is the end
	// of an unescaped password, which the error of a connection would quote.
	conn, err := pgx.ParseConfig(url)
	if err != nil || strings.Contains(conn.Host+conn.Database, "@") {
		return nil, errors.New("setting URL is not of the form postgres://user:password@host:5432/database, " +
			"with special characters percent-encoded, valid options and readable certificate files")
	}
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, connectTimeout)

	params := conn.RuntimeParams
	delete(params, "replication")
	params["application_name"] = cmp.Or(params["application_name"], defaultName)
	params["statement_timeout"] = "0" // Creating a slot waits for open transactions.
	params["jit"] = "off"             // Compiling tablesSQL can take a second, and running it milliseconds.
	// The text of a key must not depend on the server's defaults.
	params["client_encoding"] = "UTF8"
	params["datestyle"] = "ISO"
	params["timezone"] = "UTC"
	params["bytea_output"] = "hex"
	return conn, nil
}

// Run implements [cdc.Source].
func (s *source) Run(ctx context.Context, sink cdc.Sink) error {
	f := &follower{source: s, sink: sink}
	for backoff := minBackoff; ; backoff = min(2*backoff, maxBackoff) {
		began := time.Now()
		err := f.follow(ctx)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case !mendable(err):
			return fmt.Errorf("postgres: %w", err)
		case time.Since(began) > maxBackoff:
			backoff = minBackoff
		}
		wait := backoff/2 + rand.N(backoff/2)
		s.log.Warn("postgres: not following; will retry", "in", wait.Round(time.Millisecond), "error", err)
		if err := sleep(ctx, wait); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
