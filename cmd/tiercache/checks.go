package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/invalidate"
	"github.com/tiercache/tiercache/tiered"
)

const (
	samples = 15
	// slowRoundTrip is a fifth of the default RedisTimeout.
	slowRoundTrip = 50 * time.Millisecond
	// probeCache is the cache, which nobody has, whose keys measure the lag.
	probeCache = "tiercache-doctor"
)

func (a *app) checkServer(ctx context.Context, server redis.UniversalClient) ([]finding, error) {
	infoCtx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	info, err := server.InfoMap(infoCtx).Result()
	if redis.HasErrorPrefix(err, "NOPERM") {
		return []finding{failed("version", err)}, nil
	} else if err != nil {
		return nil, err
	}

	trip := a.measure(ctx, "round-trip", func(ctx context.Context) error { return server.Ping(ctx).Err() })
	if trip.Median > span(slowRoundTrip) {
		trip.Status, trip.Detail = warn, trip.Detail+"; the default RedisTimeout of 250ms leaves little room"
	}
	return []finding{checkVersion(info["Server"]), checkEviction(info["Memory"]), trip}, nil
}

func checkVersion(info map[string]string) finding {
	version := info["redis_version"]
	c := finding{Name: "version", Status: pass, Detail: "Redis " + version}
	if valkey := info["valkey_version"]; valkey != "" {
		c.Detail = "Valkey " + valkey
	}
	major, _, _ := strings.Cut(version, ".")
	if n, err := strconv.Atoi(major); err != nil || n < 7 {
		c.Status, c.Detail = fail, c.Detail+"; 7.0 or later is needed"
	}
	return c
}

func checkEviction(info map[string]string) finding {
	const advice = "; prefer maxmemory-policy allkeys-lru or allkeys-lfu"
	policy := info["maxmemory_policy"]
	c := finding{Name: "eviction", Status: warn}
	c.Detail = fmt.Sprintf("%s, %s of %s used", policy, info["used_memory_human"], info["maxmemory_human"])
	switch {
	case policy == "":
		c.Detail = "the server does not tell its maxmemory-policy"
	case info["maxmemory"] == "0":
		c.Detail = "maxmemory is not set, so only the TTLs bound Redis's memory"
	case policy == "noeviction":
		c.Detail += "; once full, Redis stores no new values" + advice
	case policy == "allkeys-random":
		c.Detail += "; it may evict the stream's hash, which empties every cache" + advice
	default:
		c.Status = pass
	}
	return c
}

// checkStream joins as an application would, which checks the permissions, and
// times invalidations on their way from one client to another.
func (a *app) checkStream(ctx context.Context, rdb redis.UniversalClient) []finding {
	run := rand.Text()
	heard := probeSink{prefix: a.prefix + ":" + probeCache + ":" + run, keys: make(chan string, samples)}
	listener, err := a.join(ctx, rdb, heard)
	if err != nil {
		return []finding{failed("access", err)}
	}
	defer listener.close()
	sender, err := a.newClient(rdb, quiet)
	if err != nil {
		return []finding{failed("access", err)}
	}
	defer sender.Close()

	sent := 0
	lag := a.measure(ctx, "lag", func(ctx context.Context) error {
		sent++
		if err := sender.Invalidate(ctx, tiered.Ref{Cache: probeCache, Keys: []string{run + strconv.Itoa(sent)}}); err != nil {
			return err
		}
		select {
		case <-heard.keys:
			return nil
		case <-ctx.Done():
			return errors.New("an invalidation did not arrive")
		}
	})
	if lag.Median > span(pollInterval/2) {
		lag.Status, lag.Detail = warn, lag.Detail+"; Redis is far away, or pub/sub messages are lost and fetched by the poll"
	}
	return []finding{a.checkFeatures(ctx, rdb), lag}
}

// A probeSink hears of one run's keys.
type probeSink struct {
	deaf
	prefix string
	keys   chan string
}

func (p probeSink) Drop(t invalidate.Target) {
	if strings.HasPrefix(t.Name, p.prefix) {
		select {
		case p.keys <- t.Name:
		default: // resent after a failover
		}
	}
}

// deniedFeatures lists the optional features whose commands the ACL refuses.
const deniedFeatures = `
local key, denied = KEYS[1], {}
local function need(feature, ...)
  for _, command in ipairs({...}) do
    if not redis.acl_check_cmd(unpack(command)) then
      denied[#denied + 1] = feature .. ' (' .. table.concat(command, ' ', 1, 2) .. ')'
      return
    end
  end
end
need('Tracking', {'client', 'id'}, {'client', 'tracking', 'on'}, {'subscribe', '__redis__:invalidate'})
need('WriteBehind', {'xadd', key, '*', 'k', ''}, {'xrange', key, '-', '+'}, {'xrevrange', key, '+', '-'},
  {'xdel', key, '0'}, {'xlen', key}, {'hlen', key}, {'hscan', key, '0'})
return denied`

func (a *app) checkFeatures(ctx context.Context, rdb redis.UniversalClient) finding {
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	c := finding{Name: "access", Status: pass, Detail: "the user may do all that the library needs"}
	denied, err := rdb.Eval(ctx, deniedFeatures, []string{a.prefix + "::{queue:*}"}).StringSlice()
	if err != nil {
		return failed(c.Name, err)
	}
	if len(denied) > 0 {
		c.Detail += ", except for " + strings.Join(denied, " and ")
	}
	return c
}

// measure times an operation several times.
func (a *app) measure(ctx context.Context, name string, op func(context.Context) error) finding {
	times := make([]span, samples)
	for i := range times {
		opCtx, cancel := context.WithTimeout(ctx, a.timeout)
		start := time.Now()
		err := op(opCtx)
		times[i] = span(time.Since(start))
		cancel()
		if err != nil {
			return failed(name, cmp.Or(context.Cause(ctx), err))
		}
	}
	slices.Sort(times)
	c := finding{Name: name, Status: pass, Median: times[samples/2], Max: times[samples-1]}
	c.Detail = fmt.Sprintf("median %s, at most %s", c.Median, c.Max)
	return c
}
