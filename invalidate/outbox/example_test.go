package outbox_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	_ "modernc.org/sqlite"

	"github.com/tiercache/tiercache/invalidate/outbox"
	"github.com/tiercache/tiercache/tiered"
)

func Example() {
	ctx := context.Background()
	server := check(miniredis.Run())
	defer server.Close()
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer rdb.Close()
	client := check(tiered.NewClient(rdb, tiered.ClientConfig{}))
	defer client.Close()

	db := check(sql.Open("sqlite", ":memory:"))
	defer db.Close()
	db.SetMaxOpenConns(1) // each connection would have a database of its own
	box := check(outbox.New(outbox.Config{Dialect: outbox.SQLite}))
	check(db.Exec(box.Schema()))
	check(db.Exec("CREATE TABLE prices (id, cents); INSERT INTO prices VALUES (42, 500)"))

	prices := check(tiered.New(client, tiered.Config[int, int]{
		Name: "price",
		TTL:  tiered.Forever,
		Load: func(ctx context.Context, id int) (cents int, err error) {
			err = db.QueryRowContext(ctx, "SELECT cents FROM prices WHERE id = ?", id).Scan(&cents)
			return cents, err
		},
	}))
	fmt.Println(prices.Get(ctx, 42))

	tx := check(db.Begin())
	check(tx.Exec("UPDATE prices SET cents = 450 WHERE id = 42"))
	if err := box.Add(ctx, tx, prices.Ref(42)); err != nil {
		log.Fatal(err)
	}
	if err := tx.Commit(); err != nil {
		log.Fatal(err)
	}

	// A service runs box.Relay in a goroutine instead.
	fmt.Println(box.Drain(ctx, db, client))
	fmt.Println(prices.Get(ctx, 42))
	// Output:
	// 500 <nil>
	// 1 <nil>
	// 450 <nil>
}

func check[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
