package prom_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tiercache/tiercache/observe/prom"
	"github.com/tiercache/tiercache/tiered"
	"github.com/tiercache/tiercache/tieredtest"
)

func ExampleNewCollector() {
	var client *tiered.Client // from tiered.NewClient

	prometheus.MustRegister(prom.NewCollector(client))
	http.Handle("/metrics", promhttp.Handler())
}

func TestScrape(t *testing.T) {
	clients, ctx := tieredtest.NewFleet(t, 2), t.Context()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(prom.NewCollector(clients[0]))
	cache, err := tiered.New(clients[0], tiered.Config[string, int]{Name: `a"b`, TTL: time.Hour, Load: func(_ context.Context, key string) (int, error) {
		if key == "secret-bad" {
			return 0, errors.New("away")
		}
		return 1, nil
	}})
	if err != nil {
		t.Fatal(err)
	}
	for _, key := range []string{"secret", "secret", "secret", "secret-bad"} {
		_, _ = cache.Get(ctx, key)
	}
	if err := errors.Join(clients[1].Invalidate(ctx, cache.Ref("secret-other")), clients[0].Sync(ctx)); err != nil {
		t.Fatal(err)
	}

	scrape := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/", nil))
	for _, line := range []string{
		`tiercache_reads_total{cache="a\"b",tier="local"} 2`,
		`tiercache_reads_total{cache="a\"b",tier="origin"} 2`,
		`tiercache_load_errors_total{cache="a\"b",kind="failed"} 1`,
		`tiercache_operation_duration_seconds_count{cache="a\"b",operation="load",outcome="error"} 1`,
		`tiercache_local_entries{cache="a\"b"} 1`,
		`tiercache_invalidation_lag_seconds_count 1`,
		`tiercache_redis_up 1`,
		`tiercache_deferred_invalidations 0`,
	} {
		if !strings.Contains(scrape.Body.String(), line+"\n") {
			t.Errorf("the scrape lacks %s", line)
		}
	}
	if strings.Contains(scrape.Body.String(), "secret") || t.Failed() {
		t.Fatalf("scraped:\n%s", scrape.Body)
	}
}
