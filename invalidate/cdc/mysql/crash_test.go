package mysql_test

import (
	"context"
	"io"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/mysqltest"
	"github.com/tiercache/tiercache/internal/redistest"
	"github.com/tiercache/tiercache/invalidate/cdc"
	"github.com/tiercache/tiercache/invalidate/cdc/mysql"
	"github.com/tiercache/tiercache/tiered"
)

const (
	envURL   = "TIERCACHE_TEST_FOLLOW_URL"
	envRedis = "TIERCACHE_TEST_FOLLOW_REDIS"
)

// TestMain makes the test binary a follower when spawnFollower runs it.
func TestMain(m *testing.M) {
	if url := os.Getenv(envURL); url != "" {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // It ends when the test does.
			os.Exit(1)
		}()
		log.Fatal(runFollower(context.Background(), url, os.Getenv(envRedis), slog.Default()))
	}
	os.Exit(m.Run())
}

func runFollower(ctx context.Context, url, redisAddr string, logger *slog.Logger) error {
	rdb := redis.NewClient(&redis.Options{Addr: redisAddr})
	defer rdb.Close()
	client, err := tiered.NewClient(rdb, tiered.ClientConfig{Logger: logger})
	if err != nil {
		return err
	}
	defer client.Close()
	rule, err := cdc.ParseRule("items=item:{id}")
	if err != nil {
		return err
	}
	follower, err := cdc.NewFollower(client, logger, rule)
	if err != nil {
		return err
	}
	source, err := mysql.New(mysql.Config{URL: url, Redis: rdb, Logger: logger})
	if err != nil {
		return err
	}
	return source.Run(ctx, follower)
}

func spawnFollower(t *testing.T, url, redisAddr string) (kill func()) {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), envURL+"="+url, envRedis+"="+redisAddr)
	cmd.Stderr = t.Output()
	_, err := cmd.StdinPipe()
	check(t, err)
	check(t, cmd.Start())
	kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill() // It may be dead already.
		_ = cmd.Wait()
	})
	t.Cleanup(kill)
	return kill
}

// newCache returns an application's cache of items.n, which only a follower invalidates.
func newCache(tb testing.TB, db database, redisAddr string) *tiered.Cache[int, int] {
	rdb := redis.NewClient(&redis.Options{Addr: redisAddr})
	tb.Cleanup(func() { rdb.Close() })
	client, err := tiered.NewClient(rdb, tiered.ClientConfig{Logger: slog.New(slog.DiscardHandler)})
	check(tb, err)
	tb.Cleanup(func() { client.Close() })
	cache, err := tiered.New(client, tiered.Config[int, int]{
		Name: "item", TTL: time.Hour, LocalTTL: time.Hour,
		Load: func(ctx context.Context, id int) (n int, err error) {
			err = db.QueryRowContext(ctx, "SELECT n FROM items WHERE id = ?", id).Scan(&n)
			return n, err
		},
	})
	check(tb, err)
	return cache
}

func TestCrashesLeaveNothingStale(t *testing.T) {
	t.Parallel()
	server, cacheServer := mysqltest.Start(t), redistest.Start(t)
	db := open(t, server)
	db.exec(t, plainItems+"; INSERT INTO items SELECT seq, 0 FROM seq_1_to_20000")
	cache := newCache(t, db, cacheServer.Addr())
	killFollower := spawnFollower(t, db.url, cacheServer.Addr())
	await(t, "the first checkpoint", func() bool { return cacheServer.Client().Exists(t.Context(), checkpointKey).Val() == 1 })

	// Each row is cached and then updated only once, so no later write can hide a lost one.
	var last atomic.Int64
	load := func(ctx context.Context) {
		for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
			id := int(last.Load()) + 1
			_, _ = cache.Get(t.Context(), id) // Both fail while a server is down.
			if _, err := db.Exec("UPDATE items SET n = 1 WHERE id = ?", id); err == nil {
				last.Add(1)
			}
		}
	}
	awaitWrites := func() {
		goal := last.Load() + 30
		await(t, "writes", func() bool { return last.Load() >= goal })
	}

	for _, fault := range []struct {
		name  string
		cause func()
	}{
		{"the follower", func() {
			killFollower()
			awaitWrites()
			killFollower = spawnFollower(t, db.url, cacheServer.Addr())
		}},
		{"Redis", func() {
			check(t, cacheServer.Client().Save(t.Context()).Err())
			awaitWrites()
			cacheServer.Kill()
			awaitWrites()
			cacheServer.Restart()
		}},
		{"the database", server.Restart},
	} {
		ctx, stop := context.WithCancel(t.Context())
		var wg sync.WaitGroup
		wg.Go(func() { load(ctx) })
		awaitWrites()
		fault.cause()
		awaitWrites()
		stop()
		wg.Wait()

		// Checked after each, because the next may well clear the whole cache.
		for id := range int(last.Load()) {
			await(t, "fresh values after killing "+fault.name, func() bool {
				n, err := cache.Get(t.Context(), id+1)
				return err == nil && n == 1
			})
		}
	}
}
