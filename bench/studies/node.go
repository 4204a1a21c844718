package studies

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/tiered"
)

// A record takes about 250 bytes, in memory and in Redis.
type record struct {
	ID   int
	Text string
}

func newRecord(id int) record { return record{id, strings.Repeat("x", 224)} }

func newInt(id int) int { return id }

func keyOf(id int) string { return strconv.Itoa(id) }

// config describes a cache whose origin answers at once, with build's value.
func config[V any](build func(id int) V) tiered.Config[string, V] {
	return tiered.Config[string, V]{
		Name: "study",
		TTL:  time.Hour,
		LoadMany: func(_ context.Context, keys []string) (map[string]V, error) {
			values := make(map[string]V, len(keys))
			for _, key := range keys {
				id, err := strconv.Atoi(key)
				if err != nil {
					return nil, err
				}
				values[key] = build(id)
			}
			return values, nil
		},
	}
}

// newClient returns a client with connections of its own, once it has joined.
func newClient(l *lab, addr string) *tiered.Client {
	rdb := redis.NewClient(&redis.Options{Addr: addr})
	l.Cleanup(func() { rdb.Close() })
	client, err := tiered.NewClient(rdb, tiered.ClientConfig{Logger: slog.New(slog.DiscardHandler)})
	l.must(err)
	l.Cleanup(func() { client.Close() })
	l.await("a client to join", func() bool { return healthy(client) })
	return client
}

func healthy(client *tiered.Client) bool {
	stats := client.Stats()
	return stats.Outage == nil && stats.Trusted
}

// A node stands for one process, with one cache.
type node[V any] struct {
	*tiered.Cache[string, V]
	client *tiered.Client
	lab    *lab
}

func newNode[V any](l *lab, addr string, cfg tiered.Config[string, V]) node[V] {
	return nodeOn(l, newClient(l, addr), cfg)
}

func nodeOn[V any](l *lab, client *tiered.Client, cfg tiered.Config[string, V]) node[V] {
	cache, err := tiered.New(client, cfg)
	l.must(err)
	return node[V]{cache, client, l}
}

func (n node[V]) get(id int) V {
	v, err := n.Get(n.lab.ctx, keyOf(id))
	n.lab.must(err)
	return v
}

func (n node[V]) invalidate(id int) { n.lab.must(n.Invalidate(n.lab.ctx, keyOf(id))) }

// fill reads the ids below count.
func (n node[V]) fill(count int) {
	const batch = 1000
	keys := make([]string, 0, batch)
	for id := range count {
		if keys = append(keys, keyOf(id)); len(keys) == batch || id == count-1 {
			_, err := n.GetMany(n.lab.ctx, keys)
			n.lab.must(err)
			keys = keys[:0]
		}
	}
}
