package service

import (
	"context"
	"database/sql"
	_ "embed" // for the schema
	"fmt"

	_ "modernc.org/sqlite" // registers the driver
)

//go:embed schema.sql
var schema string

// A DB is the shop's data in a SQLite file. It is a [Catalog], and knows nothing of caching.
type DB struct{ sql *sql.DB }

// OpenDB opens the database at path, and creates it if need be.
func OpenDB(ctx context.Context, path string) (*DB, error) {
	db, err := sql.Open("sqlite", path+"?_pragma=journal_mode(wal)&_pragma=synchronous(normal)")
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	db.SetMaxOpenConns(1) // SQLite has one writer, and would turn a second away
	if _, err := db.ExecContext(ctx, schema); err != nil {
		db.Close()
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	return &DB{db}, nil
}

// Seed adds sample products with the ids 1 to n, all with one price and stock.
func (db *DB) Seed(ctx context.Context, n int, cents, stock int64) error {
	_, err := db.sql.ExecContext(ctx, `
		WITH RECURSIVE ids(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids LIMIT ?)
		INSERT INTO products (id, name, cents, stock) SELECT id, 'Product ' || id, ?, ? FROM ids`, n, cents, stock)
	return err
}

// Product reads one product.
func (db *DB) Product(ctx context.Context, id int64) (Product, error) {
	p, _, err := db.versionedProduct(ctx, id)
	return p, err
}

func (db *DB) versionedProduct(ctx context.Context, id int64) (p Product, version int64, err error) {
	row := db.sql.QueryRowContext(ctx, `SELECT id, name, cents, stock, version FROM products WHERE id = ?`, id)
	err = row.Scan(&p.ID, &p.Name, &p.Cents, &p.Stock, &version)
	return p, version, err
}

// SetPrice changes the price of one product.
func (db *DB) SetPrice(ctx context.Context, id, cents int64) error {
	return db.transact(ctx, func(tx *sql.Tx) error {
		return updateOne(ctx, tx, sql.ErrNoRows, `UPDATE products SET cents = ?, version = version + 1 WHERE id = ?`, cents, id)
	})
}

// Close closes the database.
func (db *DB) Close() error { return db.sql.Close() }

// transact commits what change does, unless it returns an error.
func (db *DB) transact(ctx context.Context, change func(*sql.Tx) error) error {
	tx, err := db.sql.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it fails after a commit, as it should
	if err := change(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// updateOne runs an UPDATE, and returns ifNone if it matches no row.
func updateOne(ctx context.Context, tx *sql.Tx, ifNone error, query string, args ...any) error {
	result, err := tx.ExecContext(ctx, query, args...)
	if err != nil {
		return err
	}
	if n, err := result.RowsAffected(); err != nil || n > 0 {
		return err
	}
	return ifNone
}

// A scanner is a [sql.Row] or a [sql.Rows].
type scanner interface{ Scan(...any) error }

func queryAll[T any](ctx context.Context, db *DB, scan func(scanner) (T, error), query string, args ...any) ([]T, error) {
	rows, err := db.sql.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		one, err := scan(rows)
		if err != nil {
			return nil, err
		}
		all = append(all, one)
	}
	return all, rows.Err()
}
