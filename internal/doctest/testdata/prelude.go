// Package sample declares what the manual's samples take for granted. Each sample gets these imports.
package sample

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel"

	"github.com/tiercache/tiercache/invalidate/cdc"
	"github.com/tiercache/tiercache/invalidate/cdc/mysql"
	"github.com/tiercache/tiercache/invalidate/cdc/postgres"
	"github.com/tiercache/tiercache/invalidate/outbox"
	"github.com/tiercache/tiercache/observe/otelcache"
	"github.com/tiercache/tiercache/observe/page"
	"github.com/tiercache/tiercache/observe/prom"
	"github.com/tiercache/tiercache/tiered"
	"github.com/tiercache/tiercache/tieredtest"
)

type (
	Product struct{ ID, Cents int64 }
	User    struct{ Email string }
	Order   struct{}
	Token   struct{ Expires time.Time }
)

// A store is the reader's own data layer.
type store struct{ *sql.DB }

func (store) Product(ctx context.Context, id int64) (Product, error)
func (store) SetPrice(ctx context.Context, id, cents int64) error
func (store) User(ctx context.Context, id int64) (User, error)
func (store) UserID(ctx context.Context, email string) (int64, error)
func (store) SetEmail(ctx context.Context, id int64, email string) error
func (store) Order(ctx context.Context, tenant string, id int64) (Order, error)

func placeOrder(context.Context, store) error

var (
	ctx               context.Context
	err               error
	id, userID, cents int64

	db     store
	rdb    *redis.Client
	logger *slog.Logger
	mux    *http.ServeMux
	server *http.Server
	issuer interface {
		Token(context.Context, string) (Token, error)
	}

	client   *tiered.Client
	products *tiered.Cache[int64, Product]
	users    *tiered.Cache[int64, User]
	userIDs  *tiered.Cache[string, int64]
	scores   *tiered.Cache[int64, int64]
	follower *cdc.Follower

	// The Cache of go-redis/cache, on which this module does not depend.
	old interface {
		Delete(ctx context.Context, key string) error
	}

	// A broker's message.
	record struct {
		Value  []byte
		Offset int64
	}
	commit func(any)
)
