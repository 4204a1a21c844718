// Package observe lists what there is to measure in a tiered.Client, once for
// every exporter: package prom for Prometheus, otelcache for OpenTelemetry, and
// page for a person with a browser.
//
// No key ever becomes a label.
package observe

import (
	"iter"
	"time"

	"github.com/tiercache/tiercache/tiered"
)

// A Metric is a count or a level.
type Metric struct {
	// Name has no prefix, and no suffix for being a counter.
	Name, Help string
	// Counter tells a number that only grows from a gauge.
	Counter bool
	// Labels are the names of a Sample's labels.
	Labels []string

	ofClient func(tiered.ClientStats) int64
	ofCache  func(tiered.Stats) []part
}

// A part is a cache's number for one value of a metric's second label, if it has one.
type part struct {
	label string
	n     int64
}

// A Sample is one number of a Metric.
type Sample struct {
	*Metric
	// Values are those of the Labels.
	Values []string
	N      int64
}

type number interface{ int | int64 | uint64 }

func whole[N number](n N) []part          { return []part{{n: int64(n)}} }
func of[N number](label string, n N) part { return part{label, int64(n)} }

func flag(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

func cacheMetric(name, help string, counter bool, label string, value func(tiered.Stats) []part) *Metric {
	m := &Metric{Name: name, Help: help, Counter: counter, Labels: []string{"cache"}, ofCache: value}
	if label != "" {
		m.Labels = append(m.Labels, label)
	}
	return m
}

const counter, gauge = true, false

var metrics = []*Metric{
	cacheMetric("reads", "Keys read, by the tier that answered.", counter, "tier", func(s tiered.Stats) []part {
		return []part{of("local", s.LocalHits), of("redis", s.RedisHits), of("origin", s.Misses), of("filter", s.Filtered)}
	}),
	cacheMetric("loads", "Calls of a loader, refreshes included.", counter, "", func(s tiered.Stats) []part { return whole(s.Loads) }),
	cacheMetric("refreshes", "Calls of a loader in the background.", counter, "", func(s tiered.Stats) []part { return whole(s.Refreshes) }),
	cacheMetric("load_errors", "Loads that failed, or that the queue or the breaker refused.", counter, "kind", func(s tiered.Stats) []part {
		return []part{of("failed", s.LoadErrors), of("refused", s.Refused)}
	}),
	cacheMetric("stand_ins", "Answers that stood in for a failing origin.", counter, "kind", func(s tiered.Stats) []part {
		return []part{of("stale", s.Stale), of("fallback", s.Fallbacks)}
	}),
	cacheMetric("audits", "Cached values compared with the origin.", counter, "", func(s tiered.Stats) []part { return whole(s.Audited) }),
	cacheMetric("audit_mismatches", "Cached values that stayed wrong.", counter, "", func(s tiered.Stats) []part { return whole(s.Mismatches) }),
	cacheMetric("local_entries", "Entries in memory.", gauge, "", func(s tiered.Stats) []part { return whole(s.LocalEntries) }),
	cacheMetric("local_bytes", "Heap taken by the entries in memory.", gauge, "", func(s tiered.Stats) []part { return whole(s.LocalBytes) }),
	cacheMetric("queued_loads", "Loads waiting for a turn at the origin.", gauge, "", func(s tiered.Stats) []part { return whole(s.QueuedLoads) }),
	cacheMetric("writes", "The fleet's write-behind writes that are not stored.", gauge, "state", func(s tiered.Stats) []part {
		return []part{of("queued", s.QueuedWrites), of("failed", s.FailedWrites)}
	}),
	{Name: "redis_up", Help: "Whether every Redis primary answers.", ofClient: func(s tiered.ClientStats) int64 { return flag(s.Outage == nil) }},
	{Name: "trusted", Help: "Whether every invalidation older than MaxLag has been applied.", ofClient: func(s tiered.ClientStats) int64 { return flag(s.Trusted) }},
	{Name: "deferred_invalidations", Help: "Invalidations waiting to be delivered.", ofClient: func(s tiered.ClientStats) int64 { return int64(s.Deferred) }},
}

// Metrics yields every Metric.
func Metrics() iter.Seq[*Metric] {
	return func(yield func(*Metric) bool) {
		for _, m := range metrics {
			if !yield(m) {
				return
			}
		}
	}
}

// Samples returns the present numbers of a client and of all its caches.
func Samples(client *tiered.Client) (samples []Sample) {
	health := client.Stats()
	for _, m := range metrics {
		if m.ofClient != nil {
			samples = append(samples, Sample{Metric: m, N: m.ofClient(health)})
		}
	}
	for _, cache := range client.Caches() {
		stats := cache.Stats()
		for _, m := range metrics {
			if m.ofCache == nil {
				continue
			}
			for _, p := range m.ofCache(stats) {
				samples = append(samples, Sample{m, []string{cache.Name(), p.label}[:len(m.Labels)], p.n})
			}
		}
	}
	return samples
}

// Names and descriptions of the two histograms, which come from [tiered.Hooks].
const (
	DurationName = "operation_duration"
	DurationHelp = "Time taken by loads, refreshes, reads of Redis and invalidations."
	LagName      = "invalidation_lag"
	LagHelp      = "Time from another process's invalidation until it was applied here."
)

// Buckets returns the bounds of those histograms, in seconds: from a hop on a
// local network to a load that times out.
func Buckets() (bounds []float64) {
	for d := 100 * time.Microsecond; d < time.Minute; d *= 10 {
		bounds = append(bounds, d.Seconds(), (3 * d).Seconds())
	}
	return bounds
}

// Outcome is the label for how an operation ended.
func Outcome(err error) string {
	if err != nil {
		return "error"
	}
	return "ok"
}
