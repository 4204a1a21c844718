package mysql_test

import (
	"context"
	"log"
	"os"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/invalidate/cdc"
	"github.com/tiercache/tiercache/invalidate/cdc/mysql"
	"github.com/tiercache/tiercache/tiered"
)

func Example() {
	rdb := redis.NewClient(&redis.Options{Addr: os.Getenv("REDIS_ADDR")})
	client, err := tiered.NewClient(rdb, tiered.ClientConfig{})
	if err != nil {
		log.Fatal(err)
	}
	rule, err := cdc.ParseRule("shop.items=item:{id}")
	if err != nil {
		log.Fatal(err)
	}
	follower, err := cdc.NewFollower(client, nil, rule)
	if err != nil {
		log.Fatal(err)
	}
	source, err := mysql.New(mysql.Config{URL: os.Getenv("MYSQL_URL"), Redis: rdb})
	if err != nil {
		log.Fatal(err)
	}
	// Run returns only for an error that reconnecting cannot mend.
	log.Fatal(source.Run(context.Background(), follower))
}
