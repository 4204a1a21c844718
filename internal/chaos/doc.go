// Package chaos holds the seeded fault test. Real processes read and write a
// versioned origin through the cache while faults strike, each records what it
// saw, and a checker holds that history against the promises.
//
//	go test ./internal/chaos -v -timeout 0 -run Faults -duration 10m -seed 7
//	go test ./internal/chaos -v -run Mutants -mutants
//
// The seed fixes the faults and each worker's choices, but not the scheduler's.
package chaos
