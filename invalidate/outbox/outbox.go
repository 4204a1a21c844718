// Package outbox makes invalidations part of a database transaction.
//
// [Outbox.Add] writes them to a table, so that they commit or roll back with the
// change that they belong to. [Outbox.Relay] delivers them to Redis, at least
// once, whichever process dies and whenever it does.
//
// The package links no SQL driver.
package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"time"

	"github.com/tiercache/tiercache/tiered"
)

// DefaultTable is the table of a Config that names none.
const DefaultTable = "tiercache_outbox"

// Config configures an [Outbox].
type Config struct {
	// Dialect is required.
	Dialect Dialect

	// Table is a name of letters, digits and underscores, with or without a schema
	// and a dot. It is quoted, so its case matters. The default is [DefaultTable].
	Table string

	// Interval is how often a relay looks for rows. The default is 100 ms.
	Interval time.Duration

	// Logger hears of a relay's troubles, and of their end. The default is slog.Default().
	Logger *slog.Logger
}

// An Outbox is a table of invalidations. It holds no connection, and is safe for
// concurrent use.
type Outbox struct {
	sql      statements
	interval time.Duration
	log      *slog.Logger
}

// New returns the Outbox that cfg describes. [Outbox.Schema] creates its table.
func New(cfg Config) (*Outbox, error) {
	table := cmp.Or(cfg.Table, DefaultTable)
	statements, err := cfg.Dialect.statements(table)
	if err != nil {
		return nil, fmt.Errorf("outbox: %w", err)
	}
	if cfg.Interval < 0 {
		return nil, fmt.Errorf("outbox: Interval is %v, and must not be negative", cfg.Interval)
	}
	return &Outbox{
		sql:      statements,
		interval: cmp.Or(cfg.Interval, 100*time.Millisecond),
		log:      cmp.Or(cfg.Logger, slog.Default()).With("table", table),
	}, nil
}

// Schema returns the statement that creates the table, unless it exists.
func (o *Outbox) Schema() string { return o.sql.create }

// A Tx is a transaction of database/sql, or of a package built on it.
type Tx interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// Add records refs in tx, to be invalidated if it commits. After an error, roll
// tx back.
func (o *Outbox) Add(ctx context.Context, tx Tx, refs ...tiered.Ref) error {
	return add(ctx, o, tx.ExecContext, refs)
}

// A PgxTx is a pgx.Tx. R is inferred, and spares this package from importing pgx.
type PgxTx[R any] interface {
	Exec(ctx context.Context, query string, args ...any) (R, error)
}

// AddPgx is [Outbox.Add] for a transaction of pgx.
func AddPgx[R any](ctx context.Context, o *Outbox, tx PgxTx[R], refs ...tiered.Ref) error {
	return add(ctx, o, tx.Exec, refs)
}

func add[R any](ctx context.Context, o *Outbox, exec func(context.Context, string, ...any) (R, error), refs []tiered.Ref) error {
	rows, err := encode(refs)
	if err != nil {
		return err
	}
	for _, row := range rows {
		if _, err := exec(ctx, o.sql.insert, row); err != nil {
			return fmt.Errorf("outbox: adding a row: %w", err)
		}
	}
	return nil
}
