package main

import "runtime"

// A source is where a workload's reads are meant to be answered. It decides how
// the contenders are set up, and what a turn must prove to count.
type source int

const (
	fromMemory source = iota
	fromRedis         // local tiers are off
	fromOrigin        // no key is read twice
	fromAnywhere
)

// A workload is the traffic that every contender faces.
type workload struct {
	name, about string
	source      source
	values      valueType
	keys        int
	pattern     pattern
	nodes       int // caches that share one Redis, each with its own connections
	callers     int // goroutines, spread over the nodes
	batch       int // keys in each read; 0 for a plain Get
	// invalidations is the share of operations that invalidate instead of reading.
	invalidations float64
}

var cores = runtime.GOMAXPROCS(0)

var workloads = []workload{
	{
		name: "hot-key", about: "local hits on one key, all cores",
		source: fromMemory, values: products, keys: 1, pattern: zipf, nodes: 1, callers: cores,
	},
	{
		name: "zipf", about: "local hits, Zipf over 30,000 keys, all cores",
		source: fromMemory, values: products, keys: 30_000, pattern: zipf, nodes: 1, callers: cores,
	},
	{
		name: "copied", about: "local hits on values with slices and a map, Zipf over 1,000 keys, all cores",
		source: fromMemory, values: listings, keys: 1_000, pattern: zipf, nodes: 1, callers: cores,
	},
	{
		name: "redis-hit", about: "Redis hits, 64 goroutines",
		source: fromRedis, values: products, keys: 6_400, pattern: disjoint, nodes: 1, callers: 64,
	},
	{
		name: "redis-batch", about: "batches of 100 Redis hits, 8 goroutines",
		source: fromRedis, values: products, keys: 6_400, pattern: disjoint, nodes: 1, callers: 8, batch: 100,
	},
	{
		name: "redis-single", about: "Redis hits, one caller",
		source: fromRedis, values: products, keys: 6_400, pattern: disjoint, nodes: 1, callers: 1,
	},
	{
		name: "cold-miss", about: "misses of both tiers on an instant origin, 64 goroutines",
		source: fromOrigin, values: products, keys: 512_000, pattern: disjoint, nodes: 1, callers: 64,
	},
	{
		name: "fleet", about: "three nodes, Zipf over 30,000 keys, 1% invalidations, 48 goroutines",
		source: fromAnywhere, values: products, keys: 30_000, pattern: zipf, nodes: 3, callers: 48, invalidations: 0.01,
	},
}

// admits reports whether a contender with these traits can do the workload's job.
func (w *workload) admits(t traits) bool {
	return (t.redis || w.source == fromMemory) && (t.coherent || w.nodes == 1) && (t.batches || w.batch == 0)
}

// burst is how many single reads a caller does between looks at the stop flag:
// enough to hide the look, and so few that the callers finish together.
func (w *workload) burst() int {
	if w.source == fromMemory {
		return 1024
	}
	return 4
}
