package main

import (
	"regexp"
	"runtime"
	"slices"
)

// A source is where a workload's operations are meant to end. It decides how the
// contenders are set up, and what a turn must prove to count.
type source int

const (
	fromMemory source = iota
	fromRedis         // local tiers are off
	fromOrigin        // no key is read twice
	fromAnywhere
	fromFilter // no key exists
	toRedis
	toOrigin
)

// primed reports whether the keys are to be cached before the clock starts.
func (s source) primed() bool { return s == fromMemory || s == fromRedis || s == fromAnywhere }

// A workload is the traffic that every contender faces.
type workload struct {
	name, about string
	source      source
	topology    topology
	field       []entrant
	keys        int
	pattern     pattern
	nodes       int // caches that share one Redis, each with its own connections
	callers     int // goroutines, spread over the nodes
	batch       int // keys in each read; 0 for a plain Get
	width       int // keys in each call of an action, if more than one
	burst       int // see burstSize; 0 for the default
	localBytes  int // room in the local tier, if the contenders' defaults are too small
	// setUpOnce has each contender run all its rounds in one turn, which is less
	// fair on a machine that drifts, but spares a long set-up.
	setUpOnce bool
	// invalidations is the share of operations that invalidate instead of reading.
	invalidations float64
}

var cores = runtime.GOMAXPROCS(0)

var productReaders = reading(stringKeys, products)

var defaultWorkloads = []workload{
	{
		name: "hot-key", about: "local hits on one key, all cores",
		source: fromMemory, field: productReaders, keys: 1, pattern: zipf, nodes: 1, callers: cores,
	},
	{
		name: "zipf", about: "local hits, Zipf over 30,000 keys, all cores",
		source: fromMemory, field: productReaders, keys: 30_000, pattern: zipf, nodes: 1, callers: cores,
	},
	{
		name: "copied", about: "local hits on values with slices and a map, Zipf over 1,000 keys, all cores",
		source: fromMemory, field: reading(stringKeys, listings), keys: 1_000, pattern: zipf, nodes: 1, callers: cores,
	},
	{
		name: "redis-hit", about: "Redis hits, 64 goroutines",
		source: fromRedis, field: productReaders, keys: 6_400, pattern: disjoint, nodes: 1, callers: 64,
	},
	{
		name: "redis-batch", about: "batches of 100 Redis hits, 8 goroutines",
		source: fromRedis, field: productReaders, keys: 6_400, pattern: disjoint, nodes: 1, callers: 8, batch: 100,
	},
	{
		name: "redis-single", about: "Redis hits, one caller",
		source: fromRedis, field: productReaders, keys: 6_400, pattern: disjoint, nodes: 1, callers: 1,
	},
	{
		name: "cold-miss", about: "misses of both tiers on an instant origin, 64 goroutines",
		source: fromOrigin, field: productReaders, keys: 512_000, pattern: disjoint, nodes: 1, callers: 64,
	},
	{
		name: "fleet", about: "three nodes, Zipf over 30,000 keys, 1% invalidations, 48 goroutines",
		source: fromAnywhere, field: productReaders, keys: 30_000, pattern: zipf, nodes: 3, callers: 48, invalidations: 0.01,
	},
}

// selectWorkloads returns the workloads whose names match, or for nil the default ones.
func selectWorkloads(names *regexp.Regexp) []workload {
	if names == nil {
		return defaultWorkloads
	}
	all := slices.Concat(defaultWorkloads, variantWorkloads(), callWorkloads())
	return slices.DeleteFunc(all, func(w workload) bool { return !names.MatchString(w.name) })
}

// localEntries is room to spare for every workload that is meant to hit.
func (w *workload) localEntries() int {
	if w.source == fromMemory {
		return max(100_000, 2*w.keys)
	}
	return 100_000
}

// admits reports whether a contender with these traits can do the workload's job.
func (w *workload) admits(t traits) bool {
	return (t.redis || w.source == fromMemory) && (t.coherent || w.nodes == 1) && (t.batches || w.batch == 0)
}

// burstSize is how many single reads a caller does between looks at the stop flag:
// enough to hide the look, and so few that the callers finish together.
func (w *workload) burstSize() int {
	switch {
	case w.burst > 0:
		return w.burst
	case w.source == fromMemory || w.source == fromFilter:
		return 1024
	}
	return 4
}
