// Package cdc invalidates caches from a database's log of changes, so that no
// write is missed, whoever made it.
//
// A [Source] reads the log. A [Follower] maps each changed row to keys and tags by
// its [Rule]s, and invalidates them. The Source moves on only after that, so every
// change is delivered at least once. Where the rows are not known, more is
// invalidated, never less.
//
// This package reads Canal and Debezium JSON, from [Lines], from a [RedisStream],
// or through [Decode] from a consumer of your own. The packages mysql and postgres
// below it read those databases directly.
package cdc
