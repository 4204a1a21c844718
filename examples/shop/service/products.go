package service

import (
	"context"
	"database/sql"
	"time"

	"github.com/tiercache/tiercache/tiered"
)

// MaxQueries is how many reads of products one replica runs on the database at once.
const MaxQueries = 8

// A Product is something for sale.
type Product struct {
	ID    int64  `json:"id"`
	Name  string `json:"name"`
	Cents int64  `json:"cents"`
	Stock int64  `json:"stock"`
}

// A Catalog reads and changes products. Both methods return [sql.ErrNoRows] for
// an unknown id.
type Catalog interface {
	Product(ctx context.Context, id int64) (Product, error)
	SetPrice(ctx context.Context, id, cents int64) error
}

// Products is a [Catalog] that caches another.
type Products struct {
	db     Catalog
	client *tiered.Client
	cache  *tiered.Cache[int64, Product]
}

// NewProducts caches the products of db for ttl, until client is closed.
func NewProducts(client *tiered.Client, db Catalog, ttl time.Duration) (*Products, error) {
	cache, err := tiered.New(client, tiered.Config[int64, Product]{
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
	return &Products{db: db, client: client, cache: cache}, nil
}

// Product returns a product from memory, from Redis or from the database.
func (p *Products) Product(ctx context.Context, id int64) (Product, error) {
	return p.cache.Get(ctx, id)
}

// SetPrice changes a price, and has every replica drop the old one.
func (p *Products) SetPrice(ctx context.Context, id, cents int64) error {
	return p.client.Update(ctx, func(ctx context.Context) error {
		return p.db.SetPrice(ctx, id, cents)
	}, p.Ref(id))
}

// Ref names a product, for other writers of its row to invalidate.
func (p *Products) Ref(id int64) tiered.Ref { return p.cache.Ref(id) }

// Stats returns the counts of the cache.
func (p *Products) Stats() tiered.Stats { return p.cache.Stats() }
