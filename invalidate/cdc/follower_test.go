package cdc

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tiercache/tiercache/internal/redistest"
	"github.com/tiercache/tiercache/tiered"
	"github.com/tiercache/tiercache/tieredtest"
)

var discard = slog.New(slog.DiscardHandler)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

func follow(tb testing.TB, client *tiered.Client, log *slog.Logger, texts ...string) *Follower {
	tb.Helper()
	var rules []Rule
	for _, text := range texts {
		rules = append(rules, mustParse(tb, text))
	}
	f, err := NewFollower(client, log, rules...)
	must(tb, err)
	return f
}

func TestFollowerReachesAnotherProcess(t *testing.T) {
	update := Change{Op: Update, Schema: "shop", Table: "items", Before: row("id", "1"), After: row("id", "2")}
	truncate := Change{Op: Unknown, Table: "items", Reason: "TRUNCATE"}
	for _, tt := range []struct {
		rule      string
		change    Change
		left, log string
	}{
		{"items=item:{id}", update, "34", ""},
		{"other.items=item:{id}", update, "1234", ""},
		{"users=item:{id}", truncate, "1234", ""},
		{"items=#tag:{id}", update, "34", ""},
		{"items=item:*", update, "", ""},
		{"items=item:{email}", update, "", "column email"},
		{"items=#tag:{category}", update, "4", "column category"},
		{"items=item:{id}", truncate, "", "TRUNCATE"},
		{"users=item:{id}", Change{Op: Unknown, Reason: "purged"}, "", "purged"},
	} {
		t.Run(tt.rule, func(t *testing.T) {
			ctx, fleet := t.Context(), tieredtest.NewFleet(t, 2)
			items, err := tiered.New(fleet[0], tiered.Config[string, string]{
				Name: "item", TTL: time.Hour,
				Load: func(_ context.Context, key string) (string, error) { return key, nil },
				Tags: func(key, _ string) []string {
					if key == "4" {
						return nil
					}
					return []string{"tag:" + key}
				},
			})
			must(t, err)
			keys := []string{"1", "2", "3", "4"}
			_, err = items.GetMany(ctx, keys)
			must(t, err)

			var log bytes.Buffer
			f := follow(t, fleet[1], slog.New(slog.NewTextHandler(&log, nil)), tt.rule)
			for range 3 {
				must(t, f.Deliver(ctx, []Change{tt.change, tt.change}))
			}
			must(t, fleet[0].Sync(ctx))

			var left string
			for _, key := range keys {
				value, _, err := items.Peek(ctx, key)
				must(t, err)
				left += value
			}
			if left != tt.left {
				t.Errorf("the keys %q are left, want %q", left, tt.left)
			}
			if got := log.String(); strings.Count(got, "\n") != min(1, len(tt.log)) || !strings.Contains(got, tt.log) {
				t.Errorf("logged %q, want %q once", got, tt.log)
			}
		})
	}
}

func TestInsertFeedsTheFilter(t *testing.T) {
	ctx, fleet := t.Context(), tieredtest.NewFleet(t, 2)
	items, err := tiered.New(fleet[0], tiered.Config[int, int]{
		Name: "item", TTL: time.Hour,
		Load: func(_ context.Context, id int) (int, error) { return id, nil },
		Keys: func(context.Context) iter.Seq2[int, error] {
			return func(yield func(int, error) bool) { yield(1, nil) }
		},
	})
	must(t, err)
	eventually(t, "the filter", func() bool { return items.Stats().FilterReady })
	if _, err := items.Get(ctx, 2); !errors.Is(err, tiered.ErrNotFound) {
		t.Fatalf("before the insert: %v", err)
	}
	must(t, follow(t, fleet[1], nil, "items=item:{id}").Deliver(ctx, []Change{{Op: Insert, Table: "items", After: row("id", "2")}}))
	must(t, fleet[0].Sync(ctx))
	_, err = items.Get(ctx, 2)
	must(t, err)
}

func TestDeliverWaitsThroughAnOutage(t *testing.T) {
	server := redistest.Start(t)
	client, err := tiered.NewClient(server.Client(), tiered.ClientConfig{Logger: discard})
	must(t, err)
	defer client.Close()
	f := follow(t, client, nil, "items=item:{id}")
	must(t, server.Client().Set(t.Context(), "tc:item:1", "old", 0).Err())
	must(t, server.Client().Save(t.Context()).Err())

	server.Kill()
	done := make(chan error, 1)
	go func() { done <- f.Deliver(t.Context(), []Change{{Op: Delete, Table: "items", Before: row("id", "1")}}) }()
	select {
	case err := <-done:
		t.Fatalf("Deliver returned %v without Redis", err)
	case <-time.After(time.Second):
	}
	server.Restart()
	must(t, <-done)
	if n, err := server.Client().Exists(t.Context(), "tc:item:1").Result(); n != 0 || err != nil {
		t.Errorf("the key is still there: %v", err)
	}
}

func TestFollowerSetup(t *testing.T) {
	client := tieredtest.NewClient(t)
	for _, rules := range [][]Rule{nil, {{}}} {
		if _, err := NewFollower(client, nil, rules...); err == nil {
			t.Errorf("NewFollower took the rules %v", rules)
		}
	}
	f := follow(t, client, nil, "items=a:{id}", "items=b:*", "shop.users=c:{id}")
	if got := f.Tables(); !slices.Equal(got, []string{"items", "shop.users"}) {
		t.Errorf("Tables() = %q", got)
	}
	if !f.Wants("any", "Items") || !f.Wants("", "users") || f.Wants("other", "users") {
		t.Error("Wants does not follow the rules")
	}
}
