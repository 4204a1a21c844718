package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/tiercache/tiercache/internal/redistest"
)

// A topology is the kind of Redis that a workload runs on.
type topology int

const (
	standalone topology = iota
	distant             // standalone, behind a proxy that adds latency
	clustered
)

const latency = time.Millisecond

// servers starts each topology when it is first needed.
type servers struct {
	tb      redistest.TB
	started map[topology]*server
}

func newServers(tb redistest.TB) *servers { return &servers{tb, map[topology]*server{}} }

func (s *servers) get(t topology) *server {
	if s.started[t] == nil {
		s.started[t] = startServer(s.tb, t)
	}
	return s.started[t]
}

// A server is the benchmark's own Redis.
type server struct {
	addrs     []string // for the contenders
	primaries []*redistest.Server
	proxy     *redistest.Proxy // nil unless distant
}

func startServer(tb redistest.TB, t topology) *server {
	if t == clustered {
		c := redistest.StartCluster(tb, false)
		return &server{addrs: c.Options().Addrs, primaries: c.Servers()}
	}
	// By default Redis would evict from client-side caches of a million keys.
	redis := redistest.Start(tb, "--tracking-table-max-keys", "0")
	s := &server{addrs: []string{redis.Addr()}, primaries: []*redistest.Server{redis}}
	if t == distant {
		s.proxy = redistest.NewProxy(tb, redis.Addr())
		s.addrs[0] = s.proxy.Addr()
	}
	return s
}

// reset empties Redis, and lifts any latency so that setting up is quick.
func (s *server) reset(ctx context.Context) (err error) {
	if s.proxy != nil {
		s.proxy.Heal()
	}
	for _, p := range s.primaries {
		err = errors.Join(err, p.Client().FlushAll(ctx).Err())
	}
	return err
}

func (s *server) addLatency() {
	if s.proxy != nil {
		s.proxy.SetDelay(latency)
	}
}

func (s *server) version(ctx context.Context) (string, error) {
	info := s.primaries[0].Client().InfoMap(ctx, "Server")
	return info.Item("Server", "redis_version"), info.Err()
}

// usage is the work that Redis has done, summed over its primaries.
type usage struct {
	hits       uint64
	commands   uint64 // a script counts once, and so does each command it calls
	cpuSeconds float64
}

func (u usage) since(before usage) usage {
	return usage{u.hits - before.hits, u.commands - before.commands, u.cpuSeconds - before.cpuSeconds}
}

func (s *server) usage(ctx context.Context) (u usage, err error) {
	for _, p := range s.primaries {
		info := p.Client().InfoMap(ctx, "Stats", "CPU")
		if info.Err() != nil {
			return u, info.Err()
		}
		number := func(section, field string) float64 {
			x, bad := strconv.ParseFloat(info.Item(section, field), 64)
			err = errors.Join(err, bad)
			return x
		}
		u.hits += uint64(number("Stats", "keyspace_hits"))
		u.commands += uint64(number("Stats", "total_commands_processed"))
		u.cpuSeconds += number("CPU", "used_cpu_user") + number("CPU", "used_cpu_sys")
	}
	return u, err
}
