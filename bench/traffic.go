package main

import "math/rand/v2"

// A step is one operation on the key with this id.
type step struct {
	id         int32
	invalidate bool
}

// newScripts works out each caller's steps in advance, so that no turn pays
// for them and every turn gets the same.
func newScripts(w *workload) [][]step {
	scripts := make([][]step, w.callers)
	for caller := range scripts {
		rng := rand.New(rand.NewPCG(1, uint64(caller)))
		script := w.pattern(w, caller, rng)
		for i := range script {
			script[i].invalidate = rng.Float64() < w.invalidations
		}
		scripts[caller] = script
	}
	return scripts
}

// A pattern chooses the keys of one caller's script.
type pattern func(w *workload, caller int, rng *rand.Rand) []step

// zipf has all callers favour the same few keys.
func zipf(w *workload, _ int, rng *rand.Rand) []step {
	ids := rand.NewZipf(rng, 1.01, 1, uint64(w.keys-1))
	script := make([]step, max(1<<17, 2*w.keys))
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
