package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/tiercache/tiercache/examples/shop/service"
	"github.com/tiercache/tiercache/observe/page"
	"github.com/tiercache/tiercache/observe/prom"
	"github.com/tiercache/tiercache/tiered"
)

// What the served shop starts with.
const (
	sampleProducts = 100
	sampleCents    = 1000
	sampleStock    = 100
)

const suggestions = `
    curl URL/products/1
    curl URL/products/1/price -X PUT -d 1200
    curl URL/orders -d '{"product": 1, "buyer": "ada", "quantity": 2}'
    curl URL/sales -d '{"product": 2, "units": 10, "cents": 500}'
    curl URL/sales/1/orders -d '{"buyer": "ada"}'
    curl URL/sales/1
    curl URL/metrics

With an order's id, POST to /orders/ID/pay or /orders/ID/cancel.
Open URL/debug/tiercache in a browser. Ctrl-C stops the shop and deletes its data.
`

// serve runs one replica of the shop until ctx ends.
func serve(ctx context.Context, out io.Writer, s *sandbox, addr string) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return fmt.Errorf("-serve takes a free address such as localhost:8080: %w", err)
	}
	defer listener.Close()

	db, err := service.OpenDB(ctx, filepath.Join(s.dir, "shop.db"))
	if err != nil {
		return err
	}
	defer db.Close()
	if err := db.Seed(ctx, sampleProducts, sampleCents, sampleStock); err != nil {
		return err
	}

	rdb := redis.NewClient(s.options())
	defer rdb.Close()
	client, err := tiered.NewClient(rdb, tiered.ClientConfig{Prefix: s.prefix + "-cache"})
	if err != nil {
		return err
	}
	defer client.Close()
	shop, err := service.New(client, rdb, db, service.Config{Prefix: s.prefix + "-sales"})
	if err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(prom.NewCollector(client))
	mux := shop.Routes()
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	mux.Handle("GET /debug/tiercache", page.New(ctx, client))

	url := urlOf(listener)
	fmt.Fprintf(out, "Serving %d products at %s, over SQLite and %s. Try:\n", sampleProducts, url, s.redisName())
	fmt.Fprint(out, strings.ReplaceAll(suggestions, "URL", url))

	group.Go(func() error { shop.Work(ctx); return nil })
	group.Go(func() error { return serveHTTP(ctx, listener, mux) })
	return group.Wait()
}

// serveHTTP serves until ctx ends, and then gives the requests under way a moment to finish.
func serveHTTP(ctx context.Context, listener net.Listener, h http.Handler) error {
	server := &http.Server{Handler: h, ReadTimeout: 10 * time.Second}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	if err := server.Shutdown(grace); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil // Close cuts off the stragglers
}

func urlOf(listener net.Listener) string {
	addr := listener.Addr().(*net.TCPAddr)
	if addr.IP.IsUnspecified() {
		return "http://localhost:" + strconv.Itoa(addr.Port)
	}
	return "http://" + addr.String()
}
