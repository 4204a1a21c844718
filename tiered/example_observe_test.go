package tiered_test

import (
	"context"
	"fmt"
	"time"

	"github.com/tiercache/tiercache/tiered"
)

func ExampleCache_Inspect() {
	client, stop := start()
	defer stop()
	products := must(tiered.New(client, tiered.Config[int64, Product]{Name: "product", TTL: time.Hour, Load: newDB().Product}))
	must(products.Get(ctx, 1))

	in := must(products.Inspect(ctx, 1))
	fmt.Println(in.RedisKey, in.Local.State, in.Redis.State, in.Same)
	// Output:
	// query 1
	// tc:product:1 value value true
}

func ExampleCache_HotKeys() {
	client, stop := start()
	defer stop()
	products := must(tiered.New(client, tiered.Config[int64, Product]{Name: "product", TTL: time.Hour, Load: newDB().Product}))
	for range 10_000 {
		must(products.Get(ctx, 2))
	}

	fmt.Println(products.HotKeys()[0].Key)
	// Output:
	// query 2
	// 2
}

func ExampleClient_Observe() {
	client, stop := start()
	defer stop()
	client.Observe(tiered.Hooks{Start: func(ctx context.Context, op tiered.Operation) (context.Context, func(error)) {
		return ctx, func(err error) { fmt.Println(op.Kind, op.Cache, err) }
	}})
	products := must(tiered.New(client, tiered.Config[int64, Product]{Name: "product", TTL: time.Hour, Load: newDB().Product}))

	must(products.Get(ctx, 1))
	must(products.Get(ctx, 1))
	// Output:
	// redis_read product <nil>
	// query 1
	// load product <nil>
}

func ExampleConfig_auditRate() {
	client, stop := start()
	defer stop()
	clocks := must(tiered.New(client, tiered.Config[string, time.Time]{
		Name: "clock", TTL: time.Hour, AuditRate: 1,
		// An origin that changes, and that nobody invalidates.
		Load: func(context.Context, string) (time.Time, error) { return time.Now(), nil },
	}))

	for clocks.Stats().Mismatches == 0 {
		must(clocks.Get(ctx, "now"))
		time.Sleep(time.Millisecond)
	}
	fmt.Println("found")
	// Output: found
}
