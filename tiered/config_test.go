package tiered_test

import (
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/tiered"
	"github.com/tiercache/tiercache/tieredtest"
)

func wantMention(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one that mentions %q", err, text)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	type config = tiered.Config[string, int]
	client := tieredtest.NewClient(t)
	if _, err := tiered.New(client, config{Name: "taken", TTL: time.Hour}); err != nil {
		t.Fatal(err)
	}
	for text, spoil := range map[string]func(*config){
		"Name is required":          func(c *config) { c.Name = "" },
		"Name must not contain ':'": func(c *config) { c.Name = "a:b" },
		"Name must be printable":    func(c *config) { c.Name = "a\nb" },
		"Name is taken":             func(c *config) { c.Name = "taken" },
		"TTL is required":           func(c *config) { c.TTL = 0 },
		"TTL is 600ns":              func(c *config) { c.TTL = 600 },
		"TTL is -1s":                func(c *config) { c.TTL = -time.Second },
		"RefreshAfter is 2h":        func(c *config) { c.RefreshAfter = 2 * time.Hour },
		"LocalTTL is 2h":            func(c *config) { c.LocalTTL = 2 * time.Hour },
		"NotFoundTTL is -1s":        func(c *config) { c.NotFoundTTL = -time.Second },
		"StaleIfError has no":       func(c *config) { c.TTL, c.StaleIfError = tiered.Forever, time.Hour },
		"WriteBehind needs Store":   func(c *config) { c.WriteBehind = new(tiered.WriteBehind) },
		"WriteBehind.BatchSize":     func(c *config) { c.WriteBehind = &tiered.WriteBehind{BatchSize: -1} },
		"MergeLoads needs":          func(c *config) { c.MergeLoads = true },
		"KeepFresh needs":           func(c *config) { c.KeepFresh = func(func(string) bool) {} },
		"KeysInterval needs":        func(c *config) { c.KeysInterval = time.Hour },
		"ReplicaLag":                func(c *config) { c.ReplicaLag = -1 },
		"LocalBytes":                func(c *config) { c.LocalBytes = -1 },
		"MaxLoads":                  func(c *config) { c.MaxLoads = -1 },
		"MaxQueue":                  func(c *config) { c.MaxQueue = -1 },
		"LoadTimeout":               func(c *config) { c.LoadTimeout = 30 },
		"LoadRate":                  func(c *config) { c.LoadRate = math.NaN() },
		"Breaker.FailureRatio":      func(c *config) { c.Breaker = &tiered.Breaker{FailureRatio: 50} },
	} {
		cfg := config{Name: "c", TTL: time.Hour}
		spoil(&cfg)
		_, err := tiered.New(client, cfg)
		wantMention(t, err, text)
	}
}

func refusal[K comparable, V any](client *tiered.Client) error {
	_, err := tiered.New(client, tiered.Config[K, V]{Name: "c", TTL: time.Hour})
	return err
}

func TestBadTypesAreNamed(t *testing.T) {
	type translated struct {
		uuid.UUID
		Language string
	}
	type private struct{ Public, hidden int }
	client := tieredtest.NewClient(t)
	wantMention(t, refusal[struct{ A, B int }, int](client), "Key is required")
	wantMention(t, refusal[translated, int](client), "Key is required")
	wantMention(t, refusal[*string, int](client), "*string")
	wantMention(t, refusal[struct{ Lat, Lng float64 }, int](client), "float64")
	wantMention(t, refusal[string, struct{ Lock sync.Mutex }](client), "Lock: sync.Mutex")
	wantMention(t, refusal[string, private](client), "hidden")
	wantMention(t, refusal[string, int](nil), "client is nil")
	_ = private{}.hidden
}

func TestBadClientsAreNamed(t *testing.T) {
	ring := redis.NewRing(&redis.RingOptions{})
	defer ring.Close()
	_, err := tiered.NewClient(ring, tiered.ClientConfig{})
	wantMention(t, err, "redis.Ring is not supported")
	_, err = tiered.NewClient(nil, tiered.ClientConfig{})
	wantMention(t, err, "need a *redis.Client")
	_, err = tiered.NewClient((*redis.Client)(nil), tiered.ClientConfig{})
	wantMention(t, err, "is nil")
	_, err = tiered.NewClient(ring, tiered.ClientConfig{MaxLag: 1, RedisTimeout: -1})
	wantMention(t, err, "MaxLag")
	wantMention(t, err, "RedisTimeout")
}
