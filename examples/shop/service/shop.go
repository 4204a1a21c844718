// Package service is a shop that reads through tiercache.
//
// Start with products.go: a loader, a Get for each read and an Update around each
// write. Then orders.go sells stock that the database counts, and sales.go stock
// that Redis counts. The rest is plain SQL, Redis and HTTP.
package service

import (
	"cmp"
	"database/sql"
	"errors"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/tiered"
)

// The shop's refusals. An unknown product, order or sale is [sql.ErrNoRows].
var (
	// ErrInvalid reports a request that could never succeed.
	ErrInvalid = errors.New("invalid request")
	// ErrSoldOut reports a request for more than is left.
	ErrSoldOut = errors.New("not enough stock")
	// ErrSettled reports a payment or cancellation of an order that has ended otherwise.
	ErrSettled = errors.New("the order is settled")
	// ErrNotLoaded reports a sale whose stock is not in Redis. [Shop.Reconcile] loads it.
	ErrNotLoaded = errors.New("the sale's stock is not loaded yet")
)

const cacheTTL = 10 * time.Minute

// Config configures a [Shop]. All replicas need the same one.
type Config struct {
	// Prefix starts the Redis keys of the flash sales. The default is "sales".
	Prefix string
	// PayWithin is how long an unpaid order keeps its stock. The default is 15 minutes.
	PayWithin time.Duration
	// Logger hears from [Shop.Work]. The default is slog.Default().
	Logger *slog.Logger
}

// A Shop is one replica of the shop. It is safe for concurrent use.
type Shop struct {
	db        *DB
	client    *tiered.Client
	products  *Products
	sales     *tiered.Cache[int64, Sale]
	till      till
	payWithin time.Duration
	log       *slog.Logger
}

// New returns a Shop that lives until client is closed. At least one replica
// must run [Shop.Work].
func New(client *tiered.Client, rdb redis.UniversalClient, db *DB, cfg Config) (*Shop, error) {
	products, err := NewProducts(client, db, cacheTTL)
	if err != nil {
		return nil, err
	}
	sales, err := tiered.New(client, tiered.Config[int64, Sale]{
		Name:        "sale",
		TTL:         cacheTTL,
		Load:        db.sale,
		NotFoundErr: sql.ErrNoRows,
	})
	if err != nil {
		return nil, err
	}
	return &Shop{
		db:        db,
		client:    client,
		products:  products,
		sales:     sales,
		till:      till{rdb, cmp.Or(cfg.Prefix, "sales")},
		payWithin: cmp.Or(cfg.PayWithin, 15*time.Minute),
		log:       cmp.Or(cfg.Logger, slog.Default()),
	}, nil
}
