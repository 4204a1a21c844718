package service

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// A Status is where an order stands. From Unpaid it changes once, and for good.
type Status string

// The statuses of an order.
const (
	Queued    Status = "queued" // won in a flash sale, and not yet in the database
	Unpaid    Status = "unpaid"
	Paid      Status = "paid"
	Cancelled Status = "cancelled"
	Expired   Status = "expired" // not paid in time
	Refused   Status = "refused" // Redis, having lost data, sold what it should not have
)

func (s Status) holdsStock() bool { return s == Unpaid || s == Paid }

// An Order is one buyer's purchase of one product.
type Order struct {
	ID       string `json:"id"`
	Product  int64  `json:"product"`
	Sale     int64  `json:"sale,omitzero"` // zero outside a flash sale
	Buyer    string `json:"buyer"`
	Quantity int64  `json:"quantity"`
	Cents    int64  `json:"cents"` // for one unit
	Status   Status `json:"status"`
}

// PlaceOrder sells from the stock in the database.
func (s *Shop) PlaceOrder(ctx context.Context, product int64, buyer string, quantity int64) (Order, error) {
	if err := checkBuyer(buyer); err != nil {
		return Order{}, err
	}
	if quantity < 1 {
		return Order{}, fmt.Errorf("%w: quantity must be at least 1", ErrInvalid)
	}

	// The cache may say no, which keeps the crowd for a sold-out product off the
	// database. Only the database may say yes.
	shown, err := s.products.Product(ctx, product)
	if err != nil {
		return Order{}, err
	}
	if shown.Stock < quantity {
		return Order{}, ErrSoldOut
	}

	order := Order{ID: rand.Text(), Product: product, Buyer: buyer, Quantity: quantity, Status: Unpaid}
	err = s.client.Update(ctx, func(ctx context.Context) error {
		return s.deduct(ctx, &order)
	}, s.products.Ref(product))
	if err != nil {
		return Order{}, err
	}
	return order, nil
}

// deduct prices and stores the order, provided that the product is still as it
// was read. An attempt fails only because another write succeeded.
func (s *Shop) deduct(ctx context.Context, order *Order) error {
	for {
		product, version, err := s.db.versionedProduct(ctx, order.Product)
		if err != nil {
			return err
		}
		if product.Stock < order.Quantity {
			return ErrSoldOut
		}
		order.Cents = product.Cents
		if err := s.db.placeOrder(ctx, *order, version); !errors.Is(err, errChanged) {
			return err
		}
	}
}

// Order returns an order of either kind.
func (s *Shop) Order(ctx context.Context, id string) (Order, error) {
	order, err := s.db.order(ctx, id)
	if !errors.Is(err, sql.ErrNoRows) {
		return order, err
	}
	// Its buyer may have been quicker than the workers.
	if err := s.StoreQueued(ctx); err != nil {
		return Order{}, err
	}
	return s.db.order(ctx, id)
}

// Pay marks an unpaid order as paid. Repeating it changes nothing.
func (s *Shop) Pay(ctx context.Context, id string) (Order, error) {
	return s.settle(ctx, id, Paid)
}

// Cancel returns the stock of an unpaid order. Repeating it changes nothing.
func (s *Shop) Cancel(ctx context.Context, id string) (Order, error) {
	return s.settle(ctx, id, Cancelled)
}

// ExpireUnpaid returns the stock of the unpaid orders stored up to the cutoff.
func (s *Shop) ExpireUnpaid(ctx context.Context, cutoff time.Time) error {
	orders, err := s.db.unpaidOrders(ctx, cutoff)
	if err != nil {
		return err
	}
	for _, order := range orders {
		if _, err := s.settle(ctx, order.ID, Expired); err != nil && !errors.Is(err, ErrSettled) {
			return err
		}
	}
	return nil
}

// settle gives an order its final status. Of a payment, a cancellation and an
// expiry that race, the database lets one win.
func (s *Shop) settle(ctx context.Context, id string, status Status) (Order, error) {
	order, err := s.Order(ctx, id)
	if err != nil {
		return Order{}, err
	}

	commit := func(ctx context.Context) error { return s.db.settleOrder(ctx, order, status) }
	switch {
	case status.holdsStock():
		err = commit(ctx)
	case order.Sale == 0:
		err = s.client.Update(ctx, commit, s.products.Ref(order.Product))
	default:
		if err = commit(ctx); err == nil {
			_ = s.till.release(ctx, order) // the order has ended all the same, and Reconcile will return its unit
		}
	}
	if err != nil {
		return Order{}, err
	}
	order.Status = status
	return order, nil
}

func checkBuyer(name string) error {
	const maxBytes = 100
	if strings.TrimSpace(name) == "" || len(name) > maxBytes || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("%w: buyer must be printable text of 1 to %d bytes", ErrInvalid, maxBytes)
	}
	return nil
}
