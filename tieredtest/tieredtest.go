// Package tieredtest gives unit tests a tiered.Client that needs no Redis. It uses
// real sockets and real time, and so does not work inside testing/synctest.
package tieredtest

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/embedded"
	"github.com/tiercache/tiercache/tiered"
)

// patience keeps a busy test machine from looking like an outage.
const patience = 10 * time.Second

// NewClient returns a client on an empty Redis of its own, which runs inside
// the test's process and whose TTLs run out in real time. Both end with the test.
func NewClient(tb testing.TB) *tiered.Client {
	tb.Helper()
	return NewFleet(tb, 1)[0]
}

// NewFleet returns n clients on one such Redis, each standing for a process.
// Call Sync on one before expecting it to know of another's invalidation.
func NewFleet(tb testing.TB, n int) []*tiered.Client {
	tb.Helper()
	server, err := embedded.Start()
	if err != nil {
		tb.Fatalf("tieredtest: %v", err)
	}
	tb.Cleanup(server.Close)

	clients := make([]*tiered.Client, n)
	for i := range clients {
		rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
		tb.Cleanup(func() { rdb.Close() })
		client, err := tiered.NewClient(rdb, tiered.ClientConfig{RedisTimeout: patience})
		if err != nil {
			tb.Fatalf("tieredtest: %v", err)
		}
		tb.Cleanup(func() { client.Close() })
		clients[i] = client
	}
	return clients
}
