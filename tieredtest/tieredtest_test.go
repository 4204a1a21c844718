package tieredtest_test

import (
	"context"
	"testing"
	"time"

	"github.com/tiercache/tiercache/tiered"
	"github.com/tiercache/tiercache/tieredtest"
)

func counting(t *testing.T, client *tiered.Client, ttl time.Duration, loads *int) func() int {
	cache, err := tiered.New(client, tiered.Config[string, int]{
		Name: "c", TTL: ttl, RefreshAfter: ttl,
		Load: func(context.Context, string) (int, error) {
			*loads++
			return *loads, nil
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	return func() int {
		n, err := cache.Get(t.Context(), "k")
		if err != nil {
			t.Fatal(err)
		}
		return n
	}
}

func TestValuesExpire(t *testing.T) {
	get := counting(t, tieredtest.NewClient(t), 20*time.Millisecond, new(int))
	first := get()
	time.Sleep(20 * time.Millisecond)
	if second := get(); first != 1 || second != 2 {
		t.Fatalf("got loads %d and %d", first, second)
	}
}

func TestFleetSharesOneRedis(t *testing.T) {
	var loads int
	for _, client := range tieredtest.NewFleet(t, 3) {
		if got := counting(t, client, time.Hour, &loads)(); got != 1 {
			t.Fatalf("got load %d", got)
		}
	}
}
