// Package tiered is a cache in two tiers: decoded values in each process, in
// front of a Redis that all the processes share, kept coherent between them.
//
// Make one [Client] for each process and one [Cache] for each kind of value.
// Read with [Cache.Get], and call [Cache.Invalidate] after each database commit.
//
// With default settings:
//
//  1. Concurrent misses of a key run its loader once across the fleet.
//  2. An invalidation is final: at once in its own process, and within
//     [ClientConfig.MaxLag] in every other, even if it raced a load.
//  3. Nothing outlives [Config.TTL], and a busy key is reloaded before then.
//  4. An outage of Redis fails no read.
//  5. Recovery is automatic, and loses no invalidation while its process lives.
//  6. You get what was loaded, and changing it changes nobody else's.
//  7. Every call, queue and table is bounded.
package tiered
