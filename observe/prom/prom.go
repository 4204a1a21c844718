// Package prom exports a tiered.Client's metrics to Prometheus, as tiercache_*.
package prom

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tiercache/tiercache/observe"
	"github.com/tiercache/tiercache/tiered"
)

const prefix = "tiercache_"

type collector struct {
	client    *tiered.Client
	descs     map[*observe.Metric]*prometheus.Desc
	durations *prometheus.HistogramVec
	lag       prometheus.Histogram
}

// NewCollector returns a collector for the client and all its caches, those made
// later included. To register several clients, tell them apart with
// [prometheus.WrapRegistererWith].
func NewCollector(client *tiered.Client) prometheus.Collector {
	histogram := func(name, help string) prometheus.HistogramOpts {
		return prometheus.HistogramOpts{Name: prefix + name + "_seconds", Help: help, Buckets: observe.Buckets()}
	}
	c := &collector{
		client:    client,
		descs:     make(map[*observe.Metric]*prometheus.Desc),
		durations: prometheus.NewHistogramVec(histogram(observe.DurationName, observe.DurationHelp), []string{"cache", "operation", "outcome"}),
		lag:       prometheus.NewHistogram(histogram(observe.LagName, observe.LagHelp)),
	}
	for m := range observe.Metrics() {
		name := prefix + m.Name
		if m.Counter {
			name += "_total"
		}
		c.descs[m] = prometheus.NewDesc(name, m.Help, m.Labels, nil)
	}
	client.Observe(tiered.Hooks{Start: c.start, Heard: func(lag time.Duration) { c.lag.Observe(lag.Seconds()) }})
	return c
}

func (c *collector) start(ctx context.Context, op tiered.Operation) (context.Context, func(error)) {
	start := time.Now()
	return ctx, func(err error) {
		c.durations.WithLabelValues(op.Cache, string(op.Kind), observe.Outcome(err)).Observe(time.Since(start).Seconds())
	}
}

func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range c.descs {
		descs <- desc
	}
	c.durations.Describe(descs)
	c.lag.Describe(descs)
}

func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	for _, s := range observe.Samples(c.client) {
		kind := prometheus.GaugeValue
		if s.Counter {
			kind = prometheus.CounterValue
		}
		metrics <- prometheus.MustNewConstMetric(c.descs[s.Metric], kind, float64(s.N), s.Values...)
	}
	c.durations.Collect(metrics)
	c.lag.Collect(metrics)
}
