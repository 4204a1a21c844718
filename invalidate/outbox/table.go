package outbox

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"
)

const (
	batchRows = 500
	// queryTimeout gets a relay off a connection that has died silently.
	queryTimeout = 30 * time.Second
)

type row struct {
	id   int64
	refs []byte
}

// Pending returns the number of committed rows, unreadable ones included.
func (o *Outbox) Pending(ctx context.Context, db *sql.DB) (int64, error) {
	return o.number(ctx, db, o.sql.count)
}

func (o *Outbox) number(ctx context.Context, db *sql.DB, query string) (n int64, err error) {
	err = o.transact(ctx, db, "reading the table", func(ctx context.Context, tx *sql.Tx) error {
		return tx.QueryRowContext(ctx, query).Scan(&n)
	})
	return n, err
}

func (o *Outbox) read(ctx context.Context, db *sql.DB, after, last int64) (batch []row, err error) {
	err = o.transact(ctx, db, "reading the table", func(ctx context.Context, tx *sql.Tx) error {
		rows, err := tx.QueryContext(ctx, o.sql.read, after, last)
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			var r row
			if err := rows.Scan(&r.id, &r.refs); err != nil {
				return err
			}
			batch = append(batch, r)
		}
		return rows.Err()
	})
	return batch, err
}

// remove names each row, since a range could hold one that has committed since the read.
func (o *Outbox) remove(ctx context.Context, db *sql.DB, ids []string) error {
	query, args := o.sql.remove(strings.Join(ids, ","))
	return o.transact(ctx, db, "removing delivered rows", func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, query, args...)
		return err
	})
}

// transact runs a statement in a transaction, which is the only way in which
// database/sql sets the isolation level.
func (o *Outbox) transact(ctx context.Context, db *sql.DB, doing string, run func(context.Context, *sql.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: o.sql.isolation})
	if err != nil {
		return fmt.Errorf("outbox: %s: %w", doing, err)
	}
	if err = run(ctx, tx); err == nil {
		err = tx.Commit()
	}
	if err != nil {
		_ = tx.Rollback() // err says what went wrong
		return fmt.Errorf("outbox: %s: %w", doing, err)
	}
	return nil
}
