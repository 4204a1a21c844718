package postgres

import (
	"context"
	"io"
	"log"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/pgtest"
	"github.com/tiercache/tiercache/internal/redistest"
	"github.com/tiercache/tiercache/invalidate/cdc"
	"github.com/tiercache/tiercache/tiered"
)

// With these set, the test binary is a follower, which can be killed.
const envURL, envSlot, envRedis = "FOLLOWER_URL", "FOLLOWER_SLOT", "FOLLOWER_REDIS"

func TestMain(m *testing.M) {
	if os.Getenv(envURL) == "" {
		os.Exit(m.Run())
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // until the parent is gone
		os.Exit(0)
	}()
	source, err := New(Config{URL: os.Getenv(envURL), Slot: os.Getenv(envSlot)})
	if err != nil {
		log.Fatal(err)
	}
	_, sink, err := newSink(os.Getenv(envRedis), slog.Default())
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(source.Run(context.Background(), sink))
}

func newSink(addr string, logger *slog.Logger) (*tiered.Client, cdc.Sink, error) {
	rule, err := cdc.ParseRule("items=item:{id}")
	if err != nil {
		return nil, nil, err
	}
	client, err := tiered.NewClient(redis.NewClient(&redis.Options{Addr: addr}), tiered.ClientConfig{Logger: logger})
	if err != nil {
		return nil, nil, err
	}
	sink, err := cdc.NewFollower(client, logger, rule)
	return client, sink, err
}

func (db *database) startFollower(redisAddr string) (kill func()) {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), envURL+"="+db.url, envSlot+"="+db.name, envRedis+"="+redisAddr)
	cmd.Stderr = db.Output()
	_, err := cmd.StdinPipe()
	must(db, err)
	must(db, cmd.Start())
	kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	db.Cleanup(kill)
	return kill
}

// newCache returns an application's cache of items, which only a follower invalidates.
func newCache(tb testing.TB, addr string, load func(context.Context, []int64) (map[int64]int, error)) *tiered.Cache[int64, int] {
	rdb := redis.NewClient(&redis.Options{Addr: addr})
	client, err := tiered.NewClient(rdb, tiered.ClientConfig{Logger: slog.New(slog.DiscardHandler)})
	must(tb, err)
	tb.Cleanup(func() {
		client.Close()
		rdb.Close()
	})
	cache, err := tiered.New(client, tiered.Config[int64, int]{Name: "item", TTL: time.Hour, LocalTTL: time.Hour, LoadMany: load})
	must(tb, err)
	return cache
}

func TestNoKeyIsLeftStale(t *testing.T) {
	t.Parallel()
	server, rds := pgtest.Start(t), redistest.Start(t)
	db := newDatabase(t, server)
	db.exec("INSERT INTO items SELECT generate_series(1, 2000), 0")
	ids := make([]int64, 2000)
	for i := range ids {
		ids[i] = int64(i + 1)
	}
	cfg, err := pgx.ParseConfig(db.url)
	must(t, err)
	pool := stdlib.OpenDB(*cfg)
	defer pool.Close()
	load := func(ctx context.Context, ids []int64) (map[int64]int, error) {
		rows, err := pool.QueryContext(ctx, "SELECT id, n FROM items WHERE id = ANY ($1)", ids)
		if err != nil {
			return nil, err
		}
		defer rows.Close()
		values := map[int64]int{}
		for rows.Next() {
			var id int64
			var n int
			if err := rows.Scan(&id, &n); err != nil {
				return nil, err
			}
			values[id] = n
		}
		return values, rows.Err()
	}
	cache := newCache(t, rds.Addr(), load)
	awaitFresh := func(when string) {
		eventually(t, "every key to be fresh "+when, func() bool {
			cached, cacheErr := cache.GetMany(t.Context(), ids)
			stored, storeErr := load(t.Context(), ids)
			return cacheErr == nil && storeErr == nil && maps.Equal(cached, stored)
		})
	}
	killFollower := db.startFollower(rds.Addr())
	db.awaitStreaming()
	awaitFresh("at first")

	var attempts atomic.Int64
	work := func() {
		target := attempts.Load() + 100
		eventually(t, "writes", func() bool { return attempts.Load() >= target })
	}
	for _, victim := range []struct {
		name          string
		kill, restart func()
	}{
		{"the follower", killFollower, func() { db.startFollower(rds.Addr()) }},
		{"Redis", func() { must(t, rds.Client().Save(t.Context()).Err()); rds.Kill() }, rds.Restart},
		{"the database", server.Kill, server.Restart},
	} {
		ctx, stop := context.WithCancel(t.Context())
		var wg sync.WaitGroup
		wg.Go(func() {
			// Each row is written once, so that no later write hides a lost invalidation.
			for i := 0; sleep(ctx, 2*time.Millisecond) == nil; i++ {
				_, _ = pool.Exec("UPDATE items SET n = n + 1 WHERE id = $1", i)
				attempts.Add(1)
			}
		})
		wg.Go(func() {
			for sleep(ctx, time.Millisecond) == nil {
				_, _ = cache.Get(ctx, ids[rand.N(400)])
			}
		})
		for _, step := range []func(){work, victim.kill, work, victim.restart, work, stop, wg.Wait} {
			step()
		}
		awaitFresh("after killing " + victim.name)
	}
}
