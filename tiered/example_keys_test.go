package tiered_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/tiercache/tiercache/tiered"
)

func ExampleTag() {
	client, stop := start()
	defer stop()
	products := must(tiered.New(client, tiered.Config[int64, Product]{
		Name: "product", TTL: time.Hour, LoadMany: newDB().Products,
		Tags: func(_ int64, p Product) []string { return []string{"kind:" + p.Name} },
	}))
	must(products.GetMany(ctx, []int64{1, 2}))

	check(client.Invalidate(ctx, tiered.Tag("kind:teapot")))
	must(products.GetMany(ctx, []int64{1, 2}))
	// Output:
	// query [1 2]
	// query [2]
}

func ExampleCache_Clear() {
	client, stop := start()
	defer stop()
	products := must(tiered.New(client, tiered.Config[int64, Product]{Name: "product", TTL: time.Hour, LoadMany: newDB().Products}))
	must(products.GetMany(ctx, []int64{1, 2}))

	check(products.Clear(ctx))
	must(products.GetMany(ctx, []int64{1, 2}))
	// Output:
	// query [1 2]
	// query [1 2]
}

func ExampleConfig_validate() {
	client, stop := start()
	defer stop()
	products := must(tiered.New(client, tiered.Config[int64, Product]{
		Name: "product", TTL: time.Hour, Load: newDB().Product,
		Validate: func(id int64) error {
			if id <= 0 {
				return errors.New("IDs are positive")
			}
			return nil
		},
	}))

	fmt.Println(products.Get(ctx, -1))
	// Output: { 0} tiercache: cache "product": invalid key: IDs are positive
}

func (db DB) IDs(context.Context) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		for id := range db {
			if !yield(id, nil) {
				return
			}
		}
	}
}

func ExampleConfig_keys() {
	client, stop := start()
	defer stop()
	db := newDB()
	products := must(tiered.New(client, tiered.Config[int64, Product]{Name: "product", TTL: time.Hour, Load: db.Product, Keys: db.IDs}))
	for !products.Stats().FilterReady { // until then, reads just go through
		time.Sleep(time.Millisecond)
	}
	fmt.Println(products.Get(ctx, 3))

	db[3] = Product{"mug", 600}
	check(products.Invalidate(ctx, 3))
	fmt.Println(products.Get(ctx, 3))
	// Output:
	// { 0} tiercache: not found
	// query 3
	// {mug 600} <nil>
}

func ExampleCache_Preload() {
	client, stop := start()
	defer stop()
	products := must(tiered.New(client, tiered.Config[int64, Product]{
		Name: "product", TTL: time.Hour, LoadMany: newDB().Products,
		PreloadProgress: func(done int) { fmt.Println(done, "done") },
	}))

	check(products.Preload(ctx, slices.Values([]int64{1, 2})))
	fmt.Println(products.Get(ctx, 2))
	// Output:
	// query [1 2]
	// 2 done
	// {teapot 1800} <nil>
}

func ExampleConfig_keepFresh() {
	client, stop := start()
	defer stop()
	loads := make(chan string)
	must(tiered.New(client, tiered.Config[string, time.Time]{
		Name: "report", TTL: 100 * time.Millisecond,
		KeepFresh: slices.Values([]string{"daily"}),
		Load: func(ctx context.Context, name string) (time.Time, error) {
			select {
			case loads <- name:
			case <-ctx.Done():
			}
			return time.Now(), nil
		},
	}))

	fmt.Println(<-loads, <-loads, <-loads) // though nobody reads it
	// Output: daily daily daily
}

func ExampleConfig_mergeLoads() {
	client, stop := start()
	defer stop()
	squares := must(tiered.New(client, tiered.Config[int, int]{
		Name: "square", TTL: time.Hour, MergeLoads: true, MaxLoads: 2,
		LoadMany: func(_ context.Context, keys []int) (map[int]int, error) {
			time.Sleep(50 * time.Millisecond)
			values := make(map[int]int)
			for _, n := range keys {
				values[n] = n * n
			}
			return values, nil
		},
	}))

	var requests sync.WaitGroup
	for n := range 100 {
		requests.Go(func() { must(squares.Get(ctx, n)) })
	}
	requests.Wait()
	fmt.Println("merged:", squares.Stats().Loads < 50)
	// Output: merged: true
}
