package service

import (
	"context"
	"database/sql"
	"fmt"

	_ "modernc.org/sqlite" // registers the driver
)

const schema = `
	CREATE TABLE IF NOT EXISTS products (
		id    INTEGER PRIMARY KEY,
		name  TEXT    NOT NULL,
		cents INTEGER NOT NULL
	)`

// A DB is a [Catalog] in a SQLite file.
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

// Seed adds sample products with the ids 1 to n, all at one price.
func (db *DB) Seed(ctx context.Context, n int, cents int64) error {
	_, err := db.sql.ExecContext(ctx, `
		WITH RECURSIVE ids(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids LIMIT ?)
		INSERT INTO products SELECT id, 'Product ' || id, ? FROM ids`, n, cents)
	return err
}

// Product reads one product.
func (db *DB) Product(ctx context.Context, id int64) (Product, error) {
	var p Product
	row := db.sql.QueryRowContext(ctx, `SELECT id, name, cents FROM products WHERE id = ?`, id)
	err := row.Scan(&p.ID, &p.Name, &p.Cents)
	return p, err
}

// SetPrice changes the price of one product.
func (db *DB) SetPrice(ctx context.Context, id, cents int64) error {
	// A cancelled call may have committed all the same, and its error would
	// make the caller skip the invalidation.
	ctx = context.WithoutCancel(ctx)
	return db.sql.QueryRowContext(ctx, `UPDATE products SET cents = ? WHERE id = ? RETURNING id`, cents, id).Scan(&id)
}

// Close closes the database.
func (db *DB) Close() error { return db.sql.Close() }
