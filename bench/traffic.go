package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"
)

const keyPrefix = "product:"

func keyOf(id int) string { return fmt.Sprintf("%s%07d", keyPrefix, id) }

func idOf(key string) (int, error) { return strconv.Atoi(key[len(keyPrefix):]) }

// A step is one operation on the key with this id.
type step struct {
	id         int32
	invalidate bool
}

// traffic is a workload worked out in advance, so that no turn pays for it and
// every turn gets the same.
type traffic struct {
	keys    []string // by id
	scripts [][]step // by caller
}

func newTraffic(w *workload) *traffic {
	t := &traffic{keys: make([]string, w.keys), scripts: make([][]step, w.callers)}
	for id := range t.keys {
		t.keys[id] = keyOf(id)
	}
	for caller := range t.scripts {
		rng := rand.New(rand.NewPCG(1, uint64(caller)))
		script := w.pattern(w, caller, rng)
		for i := range script {
			script[i].invalidate = rng.Float64() < w.invalidations
		}
		t.scripts[caller] = script
	}
	return t
}

// A pattern chooses the keys of one caller's script.
type pattern func(w *workload, caller int, rng *rand.Rand) []step

// zipf has all callers favour the same few keys.
func zipf(w *workload, _ int, rng *rand.Rand) []step {
	ids := rand.NewZipf(rng, 1.01, 1, uint64(w.keys-1))
	script := make([]step, 1<<17)
	for i := range script {
		script[i].id = int32(ids.Uint64())
	}
	return script
}

// disjoint gives each caller keys of its own, so that no two reads can be merged.
func disjoint(w *workload, caller int, _ *rand.Rand) []step {
	script := make([]step, w.keys/w.callers)
	for i := range script {
		script[i].id = int32(caller*len(script) + i)
	}
	return script
}
