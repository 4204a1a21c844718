package tiered_test

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/tiercache/tiercache/tiered"
)

func (db DB) Store(_ context.Context, products map[int64]Product) error {
	fmt.Println("store", products)
	maps.Copy(db, products)
	return nil
}

func ExampleClient_Update() {
	client, stop := start()
	defer stop()
	db := newDB()
	products := must(tiered.New(client, tiered.Config[int64, Product]{Name: "product", TTL: time.Hour, LoadMany: db.Products}))
	must(products.GetMany(ctx, []int64{1, 2}))

	check(client.Update(ctx, func(context.Context) error {
		db[1], db[2] = Product{"kettle", 1999}, Product{"teapot", 999} // one transaction
		return nil
	}, products.Ref(1, 2)))
	fmt.Println(products.GetMany(ctx, []int64{1, 2}))
	// Output:
	// query [1 2]
	// query [1 2]
	// map[1:{kettle 1999} 2:{teapot 999}] <nil>
}

func ExampleClient_Invalidate() {
	client, stop := start()
	defer stop()
	products := must(tiered.New(client, tiered.Config[int64, Product]{Name: "product", TTL: time.Hour, Load: newDB().Product}))
	must(products.Get(ctx, 1))

	// A program that has none of the caches can still name their keys.
	check(client.Invalidate(ctx, tiered.Ref{Cache: "product", Keys: []string{"1"}}, tiered.All("search")))
	must(products.Get(ctx, 1))
	// Output:
	// query 1
	// query 1
}

func ExampleCache_Set() {
	client, stop := start()
	defer stop()
	banners := must(tiered.New(client, tiered.Config[string, string]{Name: "banner", TTL: tiered.Forever}))

	check(banners.Set(ctx, "home", "Winter sale"))
	fmt.Println(banners.Peek(ctx, "home"))
	// Output: Winter sale true <nil>
}

func ExampleCache_Refresh() {
	client, stop := start()
	defer stop()
	db := newDB()
	products := must(tiered.New(client, tiered.Config[int64, Product]{Name: "product", TTL: tiered.Forever, Load: db.Product}))

	db[1] = Product{"kettle", 1999}
	check(products.Refresh(ctx, 1))
	fmt.Println(products.Get(ctx, 1))
	fmt.Println("misses:", products.Stats().Misses)
	// Output:
	// query 1
	// {kettle 1999} <nil>
	// misses: 0
}

func ExampleCache_Write() {
	client, stop := start()
	defer stop()
	db := newDB()
	products := must(tiered.New(client, tiered.Config[int64, Product]{Name: "product", TTL: time.Hour, Load: db.Product, Store: db.Store}))

	check(products.Write(ctx, 3, Product{"mug", 600}))
	fmt.Println(products.Get(ctx, 3))
	// Output:
	// store map[3:{mug 600}]
	// {mug 600} <nil>
}

func ExampleWriteBehind() {
	client, stop := start()
	defer stop()
	stored := make(map[string]int)
	scores := must(tiered.New(client, tiered.Config[string, int]{
		Name: "score", TTL: time.Hour,
		Store: func(_ context.Context, batch map[string]int) error {
			if batch["cheat"] > 100 {
				return fmt.Errorf("too high: %w", tiered.ErrRejected)
			}
			maps.Copy(stored, batch)
			return nil
		},
		WriteBehind: &tiered.WriteBehind{},
	}))

	for score := range 10 {
		check(scores.Write(ctx, "ann", score))
	}
	fmt.Println(scores.Get(ctx, "ann"))
	check(scores.Write(ctx, "cheat", 1000))
	fmt.Println(scores.Flush(ctx))
	fmt.Println(stored)

	failed := must(scores.FailedWrites(ctx))
	fmt.Println(failed[0].Key, failed[0].Value, failed[0].Reason)
	check(scores.DiscardWrites(ctx, failed...)) // or RetryWrites
	// Output:
	// 9 <nil>
	// tiercache: write rejected: 1 set aside (cache "score")
	// map[ann:9]
	// cheat 1000 too high: tiercache: write rejected
}

func ExampleConfig_replicaLag() {
	client, stop := start()
	defer stop()
	const lag = 50 * time.Millisecond
	replica := newDB()
	products := must(tiered.New(client, tiered.Config[int64, Product]{
		Name: "product", TTL: time.Hour, Load: replica.Product, ReplicaLag: lag,
	}))

	check(products.Invalidate(ctx, 1)) // after a commit on the primary
	fmt.Println(products.Get(ctx, 1))
	replica[1] = Product{"kettle", 1999} // the replica catches up
	time.Sleep(lag)
	fmt.Println(products.Get(ctx, 1))
	// Output:
	// query 1
	// {kettle 2500} <nil>
	// query 1
	// {kettle 1999} <nil>
}
