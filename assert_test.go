package tiercache_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tiercache/tiercache/tiered"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func isError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func mentions(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one that mentions %q", err, text)
	}
}

func wantGet[K, V comparable](t *testing.T, c *tiered.Cache[K, V], key K, want V) {
	t.Helper()
	got, err := c.Get(t.Context(), key)
	if err != nil || got != want {
		t.Fatalf("Get(%#v) = %v, %v; want %v", key, got, err, want)
	}
}

func receive[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(patience):
		t.Fatal("waited in vain")
		panic("unreachable")
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

type answer struct {
	version int
	err     error
}

// goGet starts a read.
func goGet(ctx context.Context, c *cache, key string) <-chan answer {
	done := make(chan answer, 1)
	go func() {
		version, err := c.Get(ctx, key)
		done <- answer{version, err}
	}()
	return done
}

// goMiss starts n reads, and returns once each needs a load.
func goMiss(t *testing.T, c *cache, key string, n int) []<-chan answer {
	t.Helper()
	before := c.Stats().Misses
	reads := make([]<-chan answer, n)
	for i := range reads {
		reads[i] = goGet(t.Context(), c, key)
	}
	eventually(t, "the reads miss", func() bool { return c.Stats().Misses >= before+uint64(n) })
	return reads
}

func wantAnswers(t *testing.T, version int, reads ...<-chan answer) {
	t.Helper()
	for _, read := range reads {
		equal(t, "answer", receive(t, read), answer{version, nil})
	}
}

func keyRange(from, to int) []string {
	keys := make([]string, 0, to-from)
	for i := from; i < to; i++ {
		keys = append(keys, fmt.Sprint("k", i))
	}
	return keys
}

func wantAll(t *testing.T, c *cache, keys []string, version int) {
	t.Helper()
	found, err := c.GetMany(t.Context(), keys)
	must(t, err)
	for _, key := range keys {
		if found[key] != version {
			t.Fatalf("GetMany gave version %d of %q, want %d", found[key], key, version)
		}
	}
}
