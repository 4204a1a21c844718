package service

import (
	"context"
	"crypto/rand"
	"fmt"
)

// A Sale is a flash sale: some units of a product, one to a buyer. It never changes.
type Sale struct {
	ID      int64 `json:"id"`
	Product int64 `json:"product"`
	Units   int64 `json:"units"`
	Cents   int64 `json:"cents"`
}

// StartSale takes units out of a product's stock, so that ordinary orders cannot
// sell them too, and preloads them into Redis.
func (s *Shop) StartSale(ctx context.Context, product, units, cents int64) (Sale, error) {
	if units < 1 || cents < 1 {
		return Sale{}, fmt.Errorf("%w: units and cents must be at least 1", ErrInvalid)
	}

	// Replicas may have cached the new id as missing, and it is not known before
	// the commit. Sales start seldom enough to invalidate them all.
	sale := Sale{Product: product, Units: units, Cents: cents}
	err := s.client.Update(ctx, func(ctx context.Context) error {
		return s.db.startSale(ctx, &sale)
	}, s.products.Ref(product), s.sales.All())
	if err != nil {
		return Sale{}, err
	}
	_, _ = s.reconcile(ctx, sale) // the sale exists all the same, and Work will load it
	return sale, nil
}

// Sale returns a sale, and how many of its units are left.
func (s *Shop) Sale(ctx context.Context, id int64) (sale Sale, left int64, err error) {
	if sale, err = s.sales.Get(ctx, id); err != nil {
		return Sale{}, 0, err
	}
	left, err = s.till.left(ctx, id)
	return sale, left, err
}

// Buy sells one unit of a sale with one call to Redis, and leaves the database
// to the workers. A buyer who already holds a unit gets that order again, so a
// call that failed can be repeated.
func (s *Shop) Buy(ctx context.Context, saleID int64, buyer string) (Order, error) {
	if err := checkBuyer(buyer); err != nil {
		return Order{}, err
	}
	sale, err := s.sales.Get(ctx, saleID)
	if err != nil {
		return Order{}, err
	}

	id := rand.Text()
	held, err := s.till.take(ctx, claim{id, sale.ID, buyer})
	if err != nil {
		return Order{}, err
	}
	if held != id {
		return s.Order(ctx, held)
	}
	return Order{ID: id, Product: sale.Product, Sale: sale.ID, Buyer: buyer, Quantity: 1, Cents: sale.Cents, Status: Queued}, nil
}
