package tiered_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/embedded"
	"github.com/tiercache/tiercache/tiered"
)

type Product struct {
	Name  string
	Cents int
}

// DB stands for the examples' database. It prints each query.
type DB map[int64]Product

func newDB() DB { return DB{1: {"kettle", 2500}, 2: {"teapot", 1800}} }

func (db DB) Product(_ context.Context, id int64) (Product, error) {
	fmt.Println("query", id)
	p, ok := db[id]
	if !ok {
		return p, sql.ErrNoRows
	}
	return p, nil
}

func (db DB) Products(_ context.Context, ids []int64) (map[int64]Product, error) {
	fmt.Println("query", ids)
	found := make(map[int64]Product)
	for _, id := range ids {
		if p, ok := db[id]; ok {
			found[id] = p
		}
	}
	return found, nil
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// startRedis runs a Redis for one example.
func startRedis() (rdb *redis.Client, stop func()) {
	server := must(embedded.Start())
	rdb = redis.NewClient(&redis.Options{Addr: server.Addr()})
	return rdb, func() {
		rdb.Close()
		server.Close()
	}
}

// connect returns a client for one process.
func connect(rdb *redis.Client) *tiered.Client {
	return must(tiered.NewClient(rdb, tiered.ClientConfig{RedisTimeout: 10 * time.Second}))
}

// start returns a client on a Redis of its own.
func start() (client *tiered.Client, stop func()) {
	rdb, stopRedis := startRedis()
	client = connect(rdb)
	return client, func() {
		client.Close()
		stopRedis()
	}
}

var ctx = context.Background()

func Example() {
	client, stop := start() // tiered.NewClient(rdb, tiered.ClientConfig{})
	defer stop()
	db := newDB()

	products := must(tiered.New(client, tiered.Config[int64, Product]{
		Name: "product",
		TTL:  10 * time.Minute,
		Load: db.Product,
	}))
	fmt.Println(products.Get(ctx, 1))
	fmt.Println(products.Get(ctx, 1))

	db[1] = Product{"kettle", 1999}
	check(products.Invalidate(ctx, 1))
	fmt.Println(products.Get(ctx, 1))
	// Output:
	// query 1
	// {kettle 2500} <nil>
	// {kettle 2500} <nil>
	// query 1
	// {kettle 1999} <nil>
}

func ExampleCache_Get_notFound() {
	client, stop := start()
	defer stop()
	products := must(tiered.New(client, tiered.Config[int64, Product]{
		Name: "product", TTL: time.Hour, Load: newDB().Product,
		NotFoundErr: sql.ErrNoRows,
	}))

	for range 2 {
		_, err := products.Get(ctx, 404)
		fmt.Println(errors.Is(err, tiered.ErrNotFound), errors.Is(err, sql.ErrNoRows))
	}
	// Output:
	// query 404
	// true true
	// true true
}

func ExampleCache_GetOrLoad() {
	client, stop := start()
	defer stop()
	pages := must(tiered.New(client, tiered.Config[string, string]{Name: "page", TTL: time.Minute}))

	for range 2 {
		fmt.Println(pages.GetOrLoad(ctx, "/about", func(context.Context) (string, error) {
			fmt.Println("rendering")
			return "<h1>About</h1>", nil
		}))
	}
	// Output:
	// rendering
	// <h1>About</h1> <nil>
	// <h1>About</h1> <nil>
}

func ExampleCache_GetMany() {
	client, stop := start()
	defer stop()
	products := must(tiered.New(client, tiered.Config[int64, Product]{
		Name: "product", TTL: time.Hour, LoadMany: newDB().Products,
	}))

	fmt.Println(products.Get(ctx, 1))
	fmt.Println(products.GetMany(ctx, []int64{1, 2, 404}))
	// Output:
	// query [1]
	// {kettle 2500} <nil>
	// query [2 404]
	// map[1:{kettle 2500} 2:{teapot 1800}] <nil>
}

func ExampleCache_Peek() {
	client, stop := start()
	defer stop()
	products := must(tiered.New(client, tiered.Config[int64, Product]{Name: "product", TTL: time.Hour, Load: newDB().Product}))

	fmt.Println(products.Peek(ctx, 1))
	must(products.Get(ctx, 1))
	fmt.Println(products.Peek(ctx, 1))
	// Output:
	// { 0} false <nil>
	// query 1
	// {kettle 2500} true <nil>
}

func ExampleCache_Stats() {
	client, stop := start()
	defer stop()
	products := must(tiered.New(client, tiered.Config[int64, Product]{Name: "product", TTL: time.Hour, Load: newDB().Product}))

	for range 10 {
		must(products.Get(ctx, 1))
	}
	stats := products.Stats()
	fmt.Println(stats.LocalHits, "hits in memory,", stats.Misses, "miss")
	// Output:
	// query 1
	// 9 hits in memory, 1 miss
}

func ExampleClient_Sync() {
	rdb, stop := startRedis()
	defer stop()
	writer, reader := connect(rdb), connect(rdb)
	defer writer.Close()
	defer reader.Close()
	db := newDB()
	cfg := tiered.Config[int64, Product]{Name: "product", TTL: time.Hour, Load: db.Product}
	here, there := must(tiered.New(writer, cfg)), must(tiered.New(reader, cfg))
	fmt.Println(there.Get(ctx, 1))

	db[1] = Product{"kettle", 1999}
	check(here.Invalidate(ctx, 1))
	check(reader.Sync(ctx)) // rather than wait up to MaxLag
	fmt.Println(there.Get(ctx, 1))
	// Output:
	// query 1
	// {kettle 2500} <nil>
	// query 1
	// {kettle 1999} <nil>
}

func ExampleConfig_ttlFor() {
	client, stop := start()
	defer stop()
	type Token struct{ Expires time.Time }
	tokens := must(tiered.New(client, tiered.Config[string, Token]{
		Name: "token", TTL: time.Hour,
		TTLFor: func(_ string, t Token) time.Duration { return time.Until(t.Expires) },
	}))

	for _, life := range []time.Duration{time.Minute, -time.Minute} {
		must(tokens.GetOrLoad(ctx, life.String(), func(context.Context) (Token, error) {
			return Token{time.Now().Add(life)}, nil
		}))
		_, cached, _ := tokens.Peek(ctx, life.String())
		fmt.Println(life, cached)
	}
	// Output:
	// 1m0s true
	// -1m0s false
}

func ExampleJoinKey() {
	fmt.Println(tiered.JoinKey("acme", "eu:42"))
	fmt.Println(tiered.JoinKey("acme:eu", "42"))
	// Output:
	// acme:eu\:42
	// acme\:eu:42
}
