package main

// These workloads have one type of key and value.
type (
	productCache = cache[string, product]
	productSetup = setup[string, product]
	productField = []contender[string, product]
)

// callWorkloads time tiercache's other calls, beside the peers that have a like one.
func callWorkloads() []workload {
	field := func(open opener[string, product], peers productField) []entrant {
		return enter(stringKeys, products, append(productField{{subjectName, allTraits, open}}, peers...))
	}
	hit := func(name, call string, open opener[string, product], peers productField) workload {
		return workload{
			name: "call/" + name, about: call + ", local hits, Zipf over 1,000 keys, all cores",
			source: fromMemory, field: field(open, peers), keys: 1_000, pattern: zipf, nodes: 1, callers: cores,
		}
	}
	write := func(name, call string, to source, open opener[string, product], peers productField) workload {
		return workload{
			name: "call/" + name, about: call + ", 64 goroutines",
			source: to, field: field(open, peers), keys: 6_400, pattern: disjoint, nodes: 1, callers: 64,
		}
	}
	return []workload{
		hit("get-or-load", "GetOrLoad", openGetOrLoad, productField{{"otter", inProcess, openOtterLoading}}),
		hit("peek", "Peek", openPeek, productField{{"otter", inProcess, openOtter[string, product]}}),
		hit("tagged", "Get of values with two tags", openTagged, nil),
		write("set", "Set, beside a plain SET", toRedis, openSet, productField{
			{"go-redis/cache", redisOnly, putting(openGoRedisCache[product])},
			{"rueidis", allTraits, putting(openRueidis[product])},
			{"go-redis", allTraits, putting(openGoRedis[product])},
		}),
		write("update", "Update of one key around an instant change", toRedis, openUpdate, nil),
		write("write-through", "Write to an instant origin", toOrigin, openWrite(false), nil),
		write("write-behind", "Write to the queue", toRedis, openWrite(true), nil),
		{
			name: "call/absent", about: "a flood of absent keys against a Bloom filter of 100,000, all cores",
			source: fromFilter, field: field(openFiltered, nil), keys: 100_000, pattern: disjoint, nodes: 1, callers: cores,
		},
		{
			name: "call/preload", about: "Preload from an instant origin, 10,000 keys a call; an operation is one key",
			source: fromOrigin, field: field(openPreload, nil), keys: 1_000_000, pattern: disjoint, nodes: 1, callers: 1, width: 10_000,
		},
	}
}
