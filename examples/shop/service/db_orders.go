package service

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"
)

// errChanged reports a failed optimistic check.
var errChanged = errors.New("the product has changed since it was read")

const selectOrders = `SELECT id, product, sale, buyer, quantity, cents, status FROM orders `

func scanOrder(row scanner) (o Order, err error) {
	err = row.Scan(&o.ID, &o.Product, &o.Sale, &o.Buyer, &o.Quantity, &o.Cents, &o.Status)
	return o, err
}

func (db *DB) order(ctx context.Context, id string) (Order, error) {
	return scanOrder(db.sql.QueryRowContext(ctx, selectOrders+`WHERE id = ?`, id))
}

func (db *DB) saleOrders(ctx context.Context, sale int64) ([]Order, error) {
	return queryAll(ctx, db, scanOrder, selectOrders+`WHERE sale = ?`, sale)
}

func (db *DB) unpaidOrders(ctx context.Context, cutoff time.Time) ([]Order, error) {
	return queryAll(ctx, db, scanOrder, selectOrders+`WHERE status = ? AND stored <= ?`, Unpaid, cutoff.UnixMilli())
}

// placeOrder deducts an order's stock and stores it, if its product is still at that version.
func (db *DB) placeOrder(ctx context.Context, o Order, version int64) error {
	return db.transact(ctx, func(tx *sql.Tx) error {
		err := updateOne(ctx, tx, errChanged, `
			UPDATE products SET stock = stock - ?, version = version + 1
			WHERE id = ? AND version = ?`, o.Quantity, o.Product, version)
		if err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, `INSERT INTO orders VALUES (?, ?, 0, ?, ?, ?, ?, ?)`,
			o.ID, o.Product, o.Buyer, o.Quantity, o.Cents, o.Status, time.Now().UnixMilli())
		return err
	})
}

// settleOrder moves an order from Unpaid to status. Stock that came from the
// product goes back in the same transaction, and so only once.
func (db *DB) settleOrder(ctx context.Context, o Order, status Status) error {
	err := db.transact(ctx, func(tx *sql.Tx) error {
		err := updateOne(ctx, tx, ErrSettled, `UPDATE orders SET status = ? WHERE id = ? AND status = ?`, status, o.ID, Unpaid)
		if err != nil || status.holdsStock() || o.Sale != 0 {
			return err
		}
		_, err = tx.ExecContext(ctx, `UPDATE products SET stock = stock + ?, version = version + 1 WHERE id = ?`, o.Quantity, o.Product)
		return err
	})
	if !errors.Is(err, ErrSettled) {
		return err
	}
	if o, err = db.order(ctx, o.ID); err != nil || o.Status == status {
		return err
	}
	return fmt.Errorf("%w as %s", ErrSettled, o.Status)
}
