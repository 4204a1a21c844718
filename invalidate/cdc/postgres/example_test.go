package postgres_test

import (
	"context"
	"log"
	"log/slog"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/invalidate/cdc"
	"github.com/tiercache/tiercache/invalidate/cdc/postgres"
	"github.com/tiercache/tiercache/tiered"
)

func Example() {
	client, err := tiered.NewClient(redis.NewClient(&redis.Options{Addr: "localhost:6379"}), tiered.ClientConfig{})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	rule, err := cdc.ParseRule("items=item:{id}")
	if err != nil {
		log.Fatal(err)
	}
	follower, err := cdc.NewFollower(client, slog.Default(), rule)
	if err != nil {
		log.Fatal(err)
	}
	source, err := postgres.New(postgres.Config{URL: "postgres://tiercache@localhost/shop"})
	if err != nil {
		log.Fatal(err)
	}
	log.Print(source.Run(context.Background(), follower))
}
