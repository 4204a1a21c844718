package service

import (
	"context"
	"database/sql"
	"time"
)

const selectSales = `SELECT id, product, units, cents FROM sales `

func scanSale(row scanner) (s Sale, err error) {
	err = row.Scan(&s.ID, &s.Product, &s.Units, &s.Cents)
	return s, err
}

func (db *DB) sale(ctx context.Context, id int64) (Sale, error) {
	return scanSale(db.sql.QueryRowContext(ctx, selectSales+`WHERE id = ?`, id))
}

func (db *DB) allSales(ctx context.Context) ([]Sale, error) {
	return queryAll(ctx, db, scanSale, selectSales)
}

// startSale moves stock from a product to a new sale, and sets the sale's ID.
func (db *DB) startSale(ctx context.Context, s *Sale) error {
	if _, err := db.Product(ctx, s.Product); err != nil {
		return err
	}
	return db.transact(ctx, func(tx *sql.Tx) error {
		err := updateOne(ctx, tx, ErrSoldOut, `
			UPDATE products SET stock = stock - ?1, version = version + 1
			WHERE id = ?2 AND stock >= ?1`, s.Units, s.Product)
		if err != nil {
			return err
		}
		row := tx.QueryRowContext(ctx, `INSERT INTO sales (product, units, cents) VALUES (?, ?, ?) RETURNING id`, s.Product, s.Units, s.Cents)
		return row.Scan(&s.ID)
	})
}

// storeClaims stores the orders that are not stored yet.
//
// A Redis that has lost data can sell a unit twice, so the database has the last
// word: an order beyond the sale's units, or a buyer's second, is stored as Refused.
func (db *DB) storeClaims(ctx context.Context, claims []claim) error {
	const insert = `
		INSERT INTO orders
		SELECT ?1, product, id, ?3, 1, cents, (
			SELECT iif(count(*) < units AND total(buyer = ?3) = 0, 'unpaid', 'refused')
			FROM orders WHERE sale = ?2 AND status IN ('unpaid', 'paid')
		), ?4
		FROM sales WHERE id = ?2
		ON CONFLICT (id) DO NOTHING`
	return db.transact(ctx, func(tx *sql.Tx) error {
		for _, c := range claims {
			if _, err := tx.ExecContext(ctx, insert, c.order, c.sale, c.buyer, time.Now().UnixMilli()); err != nil {
				return err
			}
		}
		return nil
	})
}
