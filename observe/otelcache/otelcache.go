// Package otelcache exports a tiered.Client's metrics and spans to
// OpenTelemetry, as tiercache.*.
package otelcache

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/tiercache/tiercache/observe"
	"github.com/tiercache/tiercache/tiered"
)

const (
	scope  = "github.com/tiercache/tiercache"
	prefix = "tiercache."
)

// Metrics reports on the client and all its caches, those made later included,
// until the provider is shut down. Attributes tell several clients apart.
func Metrics(client *tiered.Client, provider metric.MeterProvider, attributes ...attribute.KeyValue) error {
	meter := provider.Meter(scope, metric.WithInstrumentationAttributes(attributes...))
	var (
		errs        []error
		observables []metric.Observable
		instruments = make(map[*observe.Metric]metric.Int64Observable)
	)
	for m := range observe.Metrics() {
		var err error
		if m.Counter {
			instruments[m], err = meter.Int64ObservableCounter(prefix+m.Name, metric.WithDescription(m.Help))
		} else {
			instruments[m], err = meter.Int64ObservableGauge(prefix+m.Name, metric.WithDescription(m.Help))
		}
		observables, errs = append(observables, instruments[m]), append(errs, err)
	}
	histogram := func(name, help string) metric.Float64Histogram {
		h, err := meter.Float64Histogram(prefix+name, metric.WithDescription(help), metric.WithUnit("s"),
			metric.WithExplicitBucketBoundaries(observe.Buckets()...))
		errs = append(errs, err)
		return h
	}
	durations, lag := histogram(observe.DurationName, observe.DurationHelp), histogram(observe.LagName, observe.LagHelp)
	if err := errors.Join(errs...); err != nil {
		return err
	}

	client.Observe(tiered.Hooks{
		Start: func(ctx context.Context, op tiered.Operation) (context.Context, func(error)) {
			start := time.Now()
			return ctx, func(err error) {
				durations.Record(ctx, time.Since(start).Seconds(), metric.WithAttributes(attribute.String("cache", op.Cache),
					attribute.String("operation", string(op.Kind)), attribute.String("outcome", observe.Outcome(err))))
			}
		},
		Heard: func(d time.Duration) { lag.Record(context.Background(), d.Seconds()) },
	})
	_, err := meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		for _, s := range observe.Samples(client) {
			attributes := make([]attribute.KeyValue, len(s.Labels))
			for i, label := range s.Labels {
				attributes[i] = attribute.String(label, s.Values[i])
			}
			o.ObserveInt64(instruments[s.Metric], s.N, metric.WithAttributes(attributes...))
		}
		return nil
	}, observables...)
	return err
}

// Spans traces each load, refresh, invalidation and read of Redis that is made
// under a span. A loader's own spans are children of the load's. A hit in memory
// makes none, since a span would cost many times the hit.
func Spans(client *tiered.Client, provider trace.TracerProvider) {
	tracer := provider.Tracer(scope)
	client.Observe(tiered.Hooks{Start: func(ctx context.Context, op tiered.Operation) (context.Context, func(error)) {
		if !trace.SpanContextFromContext(ctx).IsValid() {
			return ctx, func(error) {}
		}
		ctx, span := tracer.Start(ctx, prefix+string(op.Kind),
			trace.WithAttributes(attribute.String(prefix+"cache", op.Cache), attribute.Int(prefix+"keys", op.Keys)))
		return ctx, func(err error) {
			if err != nil {
				span.SetStatus(codes.Error, err.Error())
			}
			span.End()
		}
	}})
}
