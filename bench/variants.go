package main

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
)

// variantWorkloads are the default workloads with one thing changed.
func variantWorkloads() []workload {
	return slices.Concat(
		onTopology("1ms", "behind 1 ms of latency", distant),
		onTopology("cluster", "on a Cluster of three shards", clustered),
		withSize("50B", 50, 3_200, 64),
		withSize("10KB", 10_000, 640, 64),
		withSize("1MB", 1_000_000, 16, 8),
		hits("int64", "int64 keys", reading(intKeys, products)),
		hits("uuid", "UUID keys", reading(uuidKeys, products)),
		[]workload{{
			name: "million/zipf", about: "local hits, Zipf over a million keys, all cores",
			source: fromMemory, keys: 1_000_000, pattern: zipf, nodes: 1, callers: cores,
			localBytes: 1 << 30, setUpOnce: true,
			// Filling a contender takes many seconds, so one of each kind stands for the rest.
			field: without(productReaders, "go-redis/cache", "rueidis-1conn", "go-redis", "sturdyc", "ristretto"),
		}},
	)
}

func defaultWorkload(name string) workload {
	return defaultWorkloads[slices.IndexFunc(defaultWorkloads, func(w workload) bool { return w.name == name })]
}

func (w workload) variant(prefix, change string) workload {
	w.name, w.about = prefix+"/"+w.name, w.about+", "+change
	return w
}

// onTopology repeats the workloads that reach Redis.
func onTopology(prefix, change string, t topology) []workload {
	var variants []workload
	for _, w := range defaultWorkloads {
		if w.source == fromMemory {
			continue
		}
		w.topology = t
		variants = append(variants, w.variant(prefix, change))
	}
	return variants
}

// hits repeats local hits and Redis hits, in that order, with other types. To
// keep a full run short, otter stands for the in-process caches.
func hits(prefix, change string, field []entrant) []workload {
	local, remote := defaultWorkload("zipf"), defaultWorkload("redis-hit")
	local.field, remote.field = without(field, "rueidis-1conn", "sturdyc", "ristretto"), field
	return []workload{local.variant(prefix, change), remote.variant(prefix, change)}
}

// withSize repeats hits on values of another size, few enough to fit every local tier.
func withSize(prefix string, size, keys, redisCallers int) []workload {
	values := humanize.Bytes(uint64(size)) + " of text"
	variants := hits(prefix, values, reading(stringKeys, documents(size)))
	local, remote := &variants[0], &variants[1]

	local.about = fmt.Sprintf("local hits, Zipf over %s keys, all cores, %s", humanize.Comma(int64(keys)), values)
	local.keys = keys
	local.burst = min(local.burstSize(), 16<<20/size) // some peers decode on every hit

	remote.about = fmt.Sprintf("Redis hits, %d goroutines, %s", redisCallers, values)
	remote.keys, remote.callers = keys, redisCallers
	return variants
}
