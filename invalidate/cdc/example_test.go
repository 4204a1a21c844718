package cdc_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/embedded"
	"github.com/tiercache/tiercache/invalidate/cdc"
	"github.com/tiercache/tiercache/tiered"
)

const priceChanged = `{"op":"u","source":{"db":"shop","table":"items"},` +
	`"before":{"id":42,"price":25},"after":{"id":42,"price":30}}`

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// shop returns a client on an in-process Redis, and a cache of prices that holds
// 25 for the item 42, whose price has since become 30.
func shop() (client *tiered.Client, prices *tiered.Cache[int, int], stop func()) {
	server, err := embedded.Start()
	check(err)
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	client, err = tiered.NewClient(rdb, tiered.ClientConfig{RedisTimeout: 10 * time.Second})
	check(err)
	prices, err = tiered.New(client, tiered.Config[int, int]{
		Name: "price",
		TTL:  time.Hour,
		Load: func(context.Context, int) (int, error) { return 30, nil },
	})
	check(err)
	check(prices.Set(context.Background(), 42, 25))
	return client, prices, func() { client.Close(); rdb.Close(); server.Close() }
}

func ExampleParseRule() {
	fmt.Println(cdc.ParseRule("shop.items=item:{tenant}:{id}"))
	_, err := cdc.ParseRule("items=item:{id")
	fmt.Println(err)
	// Output:
	// shop.items=item:{tenant}:{id} <nil>
	// cdc: rule "items=item:{id": a '{' has no '}'
}

func ExampleDecode() {
	changes, err := cdc.Decode([]byte(`{"type":"UPDATE","database":"shop","table":"users",
		"data":[{"id":"7","email":"new@example.com"}],"old":[{"email":"old@example.com"}]}`))
	check(err)
	for _, c := range changes {
		fmt.Println(c.Table, c.Before["id"].Text, c.Before["email"].Text, c.After["email"].Text)
	}
	// Output: users 7 old@example.com new@example.com
}

// A Kafka or RocketMQ consumer decodes, delivers, and only then commits.
func ExampleFollower_Deliver() {
	ctx := context.Background()
	client, prices, stop := shop()
	defer stop()
	rule, err := cdc.ParseRule("items=price:{id}")
	check(err)
	follower, err := cdc.NewFollower(client, nil, rule)
	check(err)

	for offset, message := range []string{priceChanged} {
		changes, err := cdc.Decode([]byte(message))
		if err != nil {
			slog.Error("unreadable message", "offset", offset, "error", err) // changes now covers every table
		}
		check(follower.Deliver(ctx, changes))
		fmt.Println("commit", offset)
	}
	fmt.Println(prices.Get(ctx, 42))
	// Output:
	// commit 0
	// 30 <nil>
}

func ExampleLines() {
	ctx := context.Background()
	client, prices, stop := shop()
	defer stop()
	rule, err := cdc.ParseRule("items=price:{id}")
	check(err)
	follower, err := cdc.NewFollower(client, nil, rule)
	check(err)

	fmt.Println(prices.Get(ctx, 42))
	check(cdc.Lines(strings.NewReader(priceChanged), nil).Run(ctx, follower))
	fmt.Println(prices.Get(ctx, 42))
	// Output:
	// 25 <nil>
	// 30 <nil>
}

// This needs a real Redis, to which Debezium Server writes.
func ExampleRedisStream() {
	rdb := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	client, err := tiered.NewClient(rdb, tiered.ClientConfig{})
	check(err)
	defer client.Close()
	rule, err := cdc.ParseRule("items=price:{id}")
	check(err)
	follower, err := cdc.NewFollower(client, nil, rule)
	check(err)

	source, err := cdc.RedisStream(rdb, cdc.StreamConfig{Stream: "shop.public.items"})
	check(err)
	log.Print(source.Run(context.Background(), follower))
}
