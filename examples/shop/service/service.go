// Package service is a product service that reads through tiercache.
//
// This file is all there is to the caching: a loader, a Get for each read and
// an Invalidate after each write. The rest is plain SQL and HTTP.
package service

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/tiercache/tiercache/tiered"
)

// MaxQueries is how many reads one replica runs on the database at once.
const MaxQueries = 8

// A Product is something for sale.
type Product struct {
	ID    int64  `json:"id"`
	Name  string `json:"name"`
	Cents int64  `json:"cents"`
}

// A Catalog reads and changes products. Both methods return [sql.ErrNoRows] for
// an unknown id.
type Catalog interface {
	Product(ctx context.Context, id int64) (Product, error)
	SetPrice(ctx context.Context, id, cents int64) error
}

// A Service is a [Catalog] that caches another.
type Service struct {
	db       Catalog
	products *tiered.Cache[int64, Product]
}

// New returns a Service that caches the products of db for ttl. It lives until
// client is closed.
func New(client *tiered.Client, db Catalog, ttl time.Duration) (*Service, error) {
	products, err := tiered.New(client, tiered.Config[int64, Product]{
		Name:        "product",
		TTL:         ttl,
		Load:        db.Product,
		NotFoundErr: sql.ErrNoRows,

		// Spare the database, and keep the shop open while it is down.
		MaxLoads:     MaxQueries,
		Breaker:      &tiered.Breaker{},
		StaleIfError: 5 * time.Minute,
	})
	if err != nil {
		return nil, err
	}
	return &Service{db: db, products: products}, nil
}

// Product returns a product from memory, from Redis or from the database.
func (s *Service) Product(ctx context.Context, id int64) (Product, error) {
	return s.products.Get(ctx, id)
}

// SetPrice changes a price, and has every replica drop the old one.
func (s *Service) SetPrice(ctx context.Context, id, cents int64) error {
	if err := s.db.SetPrice(ctx, id, cents); err != nil {
		return err
	}
	err := s.products.Invalidate(ctx, id)
	if errors.Is(err, tiered.ErrDeferred) {
		return nil // the price is saved, and the others will hear when Redis is back
	}
	return err
}

// Stats returns the counts of the product cache.
func (s *Service) Stats() tiered.Stats { return s.products.Stats() }
