package cdc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/tiercache/tiercache/internal/redistest"
	"github.com/tiercache/tiercache/tiered"
)

// A recorder is a Sink that notes each change's id, or * for an Unknown.
type recorder struct {
	Sink
	refuse error

	mu      sync.Mutex
	ids     []string
	batches int
}

func (r *recorder) Deliver(_ context.Context, changes []Change) error {
	if len(changes) > maxBatch {
		return fmt.Errorf("a batch of %d", len(changes))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.batches++
	for _, c := range changes {
		if c.Op == Unknown {
			r.ids = append(r.ids, "*")
		} else {
			r.ids = append(r.ids, c.After["id"].Text)
		}
	}
	return r.refuse
}

func (r *recorder) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.ids, " ")
}

func (r *recorder) await(t *testing.T, want string) {
	t.Helper()
	eventually(t, want, func() bool { return len(r.String()) >= len(want) })
	if got := r.String(); got != want {
		t.Fatalf("delivered %q, want %q", got, want)
	}
}

// start runs a source until the test ends or stop is called.
func start(t *testing.T, source Source, sink Sink) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- source.Run(ctx, sink) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Errorf("Run: %v", err)
		}
	})
	t.Cleanup(stop)
	return stop
}

func TestLinesDoesNotWaitForMore(t *testing.T) {
	r, w := io.Pipe()
	defer r.Close()
	sink := new(recorder)
	stop := start(t, Lines(r, nil), sink)
	fmt.Fprint(w, inserted("1"), "\n\n", inserted("2")[:20])
	sink.await(t, "1")
	fmt.Fprint(w, inserted("2")[20:], "\n")
	sink.await(t, "1 2")
	stop()
}

func TestLinesReportsUnreadableOnes(t *testing.T) {
	input := strings.Join([]string{
		inserted("1"), "{broken", strings.Repeat(" ", 2*readSize) + inserted("2"), strings.Repeat("x", maxLine+1), inserted("3"),
	}, "\r\n")
	var log bytes.Buffer
	sink := new(recorder)
	err := Lines(strings.NewReader(input), slog.New(slog.NewTextHandler(&log, nil))).Run(t.Context(), sink)
	if !errors.Is(err, ErrUnreadable) || !strings.Contains(err.Error(), "line 2 (2 in all)") {
		t.Errorf("Run: %v", err)
	}
	sink.await(t, "1 * 2 * 3")
	if got := log.String(); !strings.Contains(got, "line=2") || !strings.Contains(got, "line=4") {
		t.Errorf("logged %q", got)
	}
}

func TestLinesBatches(t *testing.T) {
	const n = 10_000
	sink := new(recorder)
	must(t, Lines(strings.NewReader(strings.Repeat(inserted("1")+"\n", n)), nil).Run(t.Context(), sink))
	if len(sink.ids) != n || sink.batches > n/100 {
		t.Errorf("%d changes in %d batches", len(sink.ids), sink.batches)
	}
}

func TestLinesReturnsErrors(t *testing.T) {
	broken := errors.New("broken")
	if err := Lines(iotest.ErrReader(broken), nil).Run(t.Context(), new(recorder)); !errors.Is(err, broken) {
		t.Errorf("of the reader: %v", err)
	}
	if err := Lines(strings.NewReader(inserted("1")), nil).Run(t.Context(), &recorder{refuse: broken}); !errors.Is(err, broken) {
		t.Errorf("of the sink: %v", err)
	}
}

// BenchmarkLines takes Debezium updates all the way to a real Redis.
func BenchmarkLines(b *testing.B) {
	const rows = 100_000
	client, err := tiered.NewClient(redistest.Start(b).Client(), tiered.ClientConfig{})
	must(b, err)
	defer client.Close()
	f := follow(b, client, nil, "items=item:{id}")
	var input bytes.Buffer
	for id := range rows {
		item := `{"id":` + strconv.Itoa(id) + `,"name":"kettle","description":"Holds two litres","price":`
		fmt.Fprintln(&input, debezium("mysql", "u", item+"25}", item+"30}"))
	}
	for b.Loop() {
		must(b, Lines(bytes.NewReader(input.Bytes()), nil).Run(b.Context(), f))
	}
	b.ReportMetric(float64(rows*b.N)/b.Elapsed().Seconds(), "rows/s")
}
