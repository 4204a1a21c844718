package otelcache_test

import (
	"context"
	"fmt"
	"log"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/tiercache/tiercache/observe/otelcache"
	"github.com/tiercache/tiercache/tiered"
	"github.com/tiercache/tiercache/tieredtest"
)

func Example() {
	var client *tiered.Client // from tiered.NewClient

	otelcache.Spans(client, otel.GetTracerProvider())
	if err := otelcache.Metrics(client, otel.GetMeterProvider()); err != nil {
		log.Fatal(err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// use makes a miss, two hits and an invalidation, and returns the loader's span.
func use(ctx context.Context, t *testing.T, client *tiered.Client) (inLoader trace.SpanContext) {
	cache, err := tiered.New(client, tiered.Config[string, int]{Name: "c", TTL: time.Hour, Load: func(ctx context.Context, _ string) (int, error) {
		inLoader = trace.SpanContextFromContext(ctx)
		return 1, nil
	}})
	must(t, err)
	for range 3 {
		_, err := cache.Get(ctx, "k")
		must(t, err)
	}
	must(t, cache.Invalidate(ctx, "k"))
	return inLoader
}

func TestMetrics(t *testing.T) {
	client, reader := tieredtest.NewClient(t), metric.NewManualReader()
	must(t, otelcache.Metrics(client, metric.NewMeterProvider(metric.WithReader(reader))))
	use(t.Context(), t, client)

	var collected metricdata.ResourceMetrics
	must(t, reader.Collect(t.Context(), &collected))
	got := make(map[string]int64)
	for _, m := range collected.ScopeMetrics[0].Metrics {
		note := func(labels attribute.Set, n int64) { got[m.Name+" "+labels.Encoded(attribute.DefaultEncoder())] = n }
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, p := range data.DataPoints {
				note(p.Attributes, p.Value)
			}
		case metricdata.Gauge[int64]:
			for _, p := range data.DataPoints {
				note(p.Attributes, p.Value)
			}
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				note(p.Attributes, int64(p.Count))
			}
		}
	}
	for name, want := range map[string]int64{
		"tiercache.reads cache=c,tier=local":                             2,
		"tiercache.redis_up ":                                            1,
		"tiercache.operation_duration cache=c,operation=load,outcome=ok": 1,
	} {
		if got[name] != want {
			t.Errorf("%s is not %d in %v", name, want, got)
		}
	}
}

func TestSpans(t *testing.T) {
	client, recorder := tieredtest.NewClient(t), tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
	otelcache.Spans(client, provider)
	ctx, request := provider.Tracer("test").Start(t.Context(), "request")
	inLoader := use(ctx, t, client)

	var names []string
	for _, span := range recorder.Ended() {
		if names = append(names, span.Name()); span.Parent().SpanID() != request.SpanContext().SpanID() {
			t.Errorf("%s is not under the request", span.Name())
		}
	}
	if fmt.Sprint(names) != "[tiercache.redis_read tiercache.load tiercache.invalidate]" || !inLoader.Equal(recorder.Ended()[1].SpanContext()) {
		t.Fatalf("got the spans %v", names)
	}
}
