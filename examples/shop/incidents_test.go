package main

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/tiercache/tiercache/examples/shop/service"
)

func TestMain(m *testing.M) {
	logging.Disable()
	goleak.VerifyTestMain(m)
}

// A span is the counts that can occur, however slow the machine.
type span struct{ least, most int }

func exactly(n int) span { return span{n, n} }
func atLeast(n int) span { return span{n, math.MaxInt} }
func atMost(n int) span  { return span{0, n} }

var anything = atLeast(0)

func TestIncidents(t *testing.T) {
	type row struct{ naive, coherent span }
	// One entry for each incident, and one row for each of its counts.
	want := [][]row{
		{{exactly(150), exactly(1)}},
		{{exactly(600), exactly(1)}},
		{{atLeast(20), exactly(0)}},
		{
			{anything, anything}, // a refresh is in time only on a machine that keeps up
			{anything, atMost(replicas * service.MaxQueries)},
			{atLeast(1), atLeast(1)},
		},
		{
			{exactly(40), atMost(40)}, // nothing is promised before maxLag
			{exactly(40), exactly(0)},
		},
		{
			{exactly(0), exactly(0)},
			{exactly(150), span{replicas, 2 * replicas}}, // a load is shared only with reads that can trust it
			{exactly(40), atMost(40)},                    // the replica that wrote has none
			{exactly(40), exactly(0)},
		},
		{
			{exactly(600), exactly(0)},
			{exactly(0), exactly(600)},
			{exactly(600), span{1, 599}},
		},
	}
	if len(want) != len(incidents) {
		t.Fatalf("%d expectations for %d incidents", len(want), len(incidents))
	}
	for i, in := range incidents {
		t.Run(in.title, func(t *testing.T) {
			t.Parallel()
			got, err := in.run(t.Context(), newSandbox(t, ""))
			if err != nil {
				t.Fatal(err)
			}
			if len(got.naive) != len(want[i]) {
				t.Fatalf("got %d counts, want %d", len(got.naive), len(want[i]))
			}
			for j, row := range want[i] {
				checkCount(t, "naive", got.naive[j], row.naive)
				checkCount(t, "tiercache", got.coherent[j], row.coherent)
			}
		})
	}
}

func checkCount(t *testing.T, design string, got count, want span) {
	t.Helper()
	if got.n < want.least || got.n > want.most {
		t.Errorf("%s: %s: got %d, want %d to %d", design, got.what, got.n, want.least, want.most)
	}
}

func newSandbox(t *testing.T, redisURL string) *sandbox {
	t.Helper()
	s, err := openSandbox(t.Context(), redisURL)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

func TestAnInterruptedRunLeavesNothingBehind(t *testing.T) {
	tmp := t.TempDir()
	t.Setenv("TMPDIR", tmp)
	server := miniredis.RunT(t)
	theirs := []string{"shop-cart", "tc:product:1"}
	for _, key := range theirs {
		if err := server.Set(key, "theirs"); err != nil {
			t.Fatal(err)
		}
	}

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	go func() {
		until(ctx, func() bool { return len(server.Keys()) > len(theirs)+1 })
		interrupt()
	}()
	if err := run(ctx, io.Discard, options{redisURL: "redis://" + server.Addr()}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want a cancellation", err)
	}

	if keys := server.Keys(); !slices.Equal(keys, theirs) {
		t.Errorf("Redis holds %q, want %q", keys, theirs)
	}
	if files, err := os.ReadDir(tmp); err != nil || len(files) > 0 {
		t.Errorf("temporary files: %v, %v", files, err)
	}
}
