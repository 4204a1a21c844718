package service

import (
	"context"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/tiercache/tiercache/internal/redistest"
	"github.com/tiercache/tiercache/tiered"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	items    = 100         // the stock of each of the two products
	patience = time.Minute // so that a busy machine does not look like an outage
)

// A site is a database and a Redis, for replicas to share.
type site struct {
	t    *testing.T
	db   *DB
	addr string
}

func newSite(t *testing.T, addr string) site {
	t.Helper()
	db, err := OpenDB(t.Context(), filepath.Join(t.TempDir(), "shop.db"))
	must(t, err)
	t.Cleanup(func() { db.Close() })
	must(t, db.Seed(t.Context(), 2, 500, items))
	return site{t, db, addr}
}

// eachSite runs a test on miniredis and on a real server.
func eachSite(t *testing.T, test func(*testing.T, site)) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, addr string) { test(t, newSite(t, addr)) })
}

// replica starts a Shop. The hooks see its sales' commands, but not its caches'.
func (s site) replica(hooks ...redis.Hook) *Shop {
	s.t.Helper()
	connect := func() *redis.Client {
		rdb := redis.NewClient(&redis.Options{Addr: s.addr, DialTimeout: patience, ReadTimeout: patience})
		s.t.Cleanup(func() { rdb.Close() })
		return rdb
	}
	client, err := tiered.NewClient(connect(), tiered.ClientConfig{RedisTimeout: patience})
	must(s.t, err)
	s.t.Cleanup(func() { client.Close() })

	rdb := connect()
	for _, hook := range hooks {
		rdb.AddHook(hook)
	}
	shop, err := New(client, rdb, s.db, Config{})
	must(s.t, err)
	return shop
}

// count returns how many orders have the status.
func (s site) count(status Status) (n int) {
	s.t.Helper()
	must(s.t, s.db.sql.QueryRow(`SELECT count(*) FROM orders WHERE status = ?`, status).Scan(&n))
	return n
}

// before is a hook that runs ahead of each command, and can fail it unsent.
type before func(command string) error

func (before) DialHook(next redis.DialHook) redis.DialHook { return next }

func (before) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (b before) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if err := b(cmd.Name()); err != nil {
			return err
		}
		return next(ctx, cmd)
	}
}

// crowd makes the visits 0 to n-1, twelve at a time.
func crowd(n int, visit func(i int)) {
	var (
		wg   sync.WaitGroup
		next atomic.Int64
	)
	for range 12 {
		wg.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				visit(i)
			}
		})
	}
	wg.Wait()
}

func request(h http.Handler, method, path, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	r, _ := http.NewRequest(method, path, strings.NewReader(body)) // the tests' paths are well formed
	h.ServeHTTP(w, r)
	return w
}

func startSale(t *testing.T, shop *Shop, units int64) Sale {
	t.Helper()
	sale, err := shop.StartSale(t.Context(), 1, units, 300)
	must(t, err)
	return sale
}

func buy(t *testing.T, shop *Shop, sale Sale, buyer string) Order {
	t.Helper()
	order, err := shop.Buy(t.Context(), sale.ID, buyer)
	must(t, err)
	return order
}

func left(t *testing.T, shop *Shop, sale Sale) int64 {
	t.Helper()
	_, left, err := shop.Sale(t.Context(), sale.ID)
	must(t, err)
	return left
}

// shownStock returns product 1's stock, once the replica has heard of all writes.
func shownStock(t *testing.T, shop *Shop) int64 {
	t.Helper()
	must(t, shop.client.Sync(t.Context()))
	product, err := shop.products.Product(t.Context(), 1)
	must(t, err)
	return product.Stock
}

func reconcile(t *testing.T, shop *Shop, sale Sale) Repairs {
	t.Helper()
	repairs, err := shop.Reconcile(t.Context(), sale.ID)
	must(t, err)
	return repairs
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}
