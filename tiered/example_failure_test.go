package tiered_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/tiered"
)

var errAway = errors.New("the database is away")

func failing(context.Context, int64) (Product, error) { return Product{}, errAway }

func Example_redisOutage() {
	rdb, stopRedis := startRedis()
	client := must(tiered.NewClient(rdb, tiered.ClientConfig{Logger: slog.New(slog.DiscardHandler)}))
	defer client.Close()
	db := newDB()
	products := must(tiered.New(client, tiered.Config[int64, Product]{Name: "product", TTL: time.Hour, Load: db.Product}))

	stopRedis()
	fmt.Println(products.Get(ctx, 1))

	db[1] = Product{"kettle", 1999}
	err := products.Invalidate(ctx, 1)
	fmt.Println("deferred:", errors.Is(err, tiered.ErrDeferred))
	fmt.Println(products.Get(ctx, 1))
	// Output:
	// query 1
	// {kettle 2500} <nil>
	// deferred: true
	// query 1
	// {kettle 1999} <nil>
}

func ExampleWithReport() {
	client, stop := start()
	defer stop()
	rates := must(tiered.New(client, tiered.Config[string, float64]{
		Name: "rate", TTL: 10 * time.Millisecond, StaleIfError: time.Hour,
	}))
	must(rates.GetOrLoad(ctx, "EUR", func(context.Context) (float64, error) { return 1.08, nil }))
	time.Sleep(10 * time.Millisecond)

	ctx, report := tiered.WithReport(ctx)
	fmt.Println(rates.GetOrLoad(ctx, "EUR", func(context.Context) (float64, error) { return 0, errAway }))
	fmt.Println(report.Stale(), report.Cause())
	// Output:
	// 1.08 <nil>
	// true tiercache: cache "rate": loading: the database is away
}

func ExampleConfig_fallback() {
	client, stop := start()
	defer stop()
	products := must(tiered.New(client, tiered.Config[int64, Product]{
		Name: "product", TTL: time.Hour, Load: failing,
		Fallback: func(int64, error) (Product, error) { return Product{Name: "unavailable"}, nil },
	}))

	fmt.Println(products.Get(ctx, 1))
	fmt.Println(products.Peek(ctx, 1))
	// Output:
	// {unavailable 0} <nil>
	// { 0} false <nil>
}

func ExampleBreaker() {
	client, stop := start()
	defer stop()
	products := must(tiered.New(client, tiered.Config[int64, Product]{
		Name: "product", TTL: time.Hour, Load: failing,
		MaxLoads: 8, LoadRate: 500,
		Breaker: &tiered.Breaker{MinLoads: 2},
	}))

	for id := range int64(3) {
		fmt.Println(products.Get(ctx, id))
	}
	// Output:
	// { 0} tiercache: cache "product": loading: the database is away
	// { 0} tiercache: cache "product": loading: the database is away
	// { 0} tiercache: the circuit breaker is open (cache "product")
}

// Tracking needs a real Redis, so this example is compiled but not run.
func ExampleClientConfig_tracking() {
	rdb := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	client := must(tiered.NewClient(rdb, tiered.ClientConfig{Tracking: true}))
	defer client.Close()
	products := must(tiered.New(client, tiered.Config[int64, Product]{Name: "product", TTL: time.Hour, Load: newDB().Product}))
	must(products.Get(ctx, 1))

	// Any program can now invalidate the product, in every process.
	check(rdb.Del(ctx, "tc:product:1").Err())
}
