package page

import (
	"slices"
	"sync"
	"time"

	"github.com/tiercache/tiercache/tiered"
)

// A chart has a column for each interval of the last two minutes.
const (
	interval = 2 * time.Second
	columns  = 60
)

var tiers = [...]string{"memory", "filter", "redis", "origin"}

// counts are a cache's reads, by tier.
type counts [len(tiers)]uint64

func countsOf(s tiered.Stats) counts { return counts{s.LocalHits, s.Filtered, s.RedisHits, s.Misses} }

// A share is the percentage of reads that a tier answered.
type share struct {
	Tier    string
	Percent float64
	Reads   uint64
}

func shares(c counts) (shares []share) {
	var total uint64
	for _, n := range c {
		total += n
	}
	for i, n := range c {
		if n > 0 {
			shares = append(shares, share{tiers[i], 100 * float64(n) / float64(total), n})
		}
	}
	return shares
}

// A bar is one share in one column of a chart that is 100 high.
type bar struct {
	share
	X int
	Y float64
}

type history struct {
	mu     sync.Mutex
	caches map[string][]counts // oldest first
}

func (h *history) record(client *tiered.Client) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.caches == nil {
		h.caches = make(map[string][]counts)
	}
	for _, cache := range client.Caches() {
		past := append(h.caches[cache.Name()], countsOf(cache.Stats()))
		h.caches[cache.Name()] = past[max(len(past)-columns, 0):]
	}
}

// bars returns a cache's chart, whose last column is the interval under way.
func (h *history) bars(cache string, now tiered.Stats) (bars []bar) {
	h.mu.Lock()
	points := append(slices.Clone(h.caches[cache]), countsOf(now))
	h.mu.Unlock()
	for i := 1; i < len(points); i++ {
		var during counts
		for tier := range during {
			during[tier] = points[i][tier] - min(points[i-1][tier], points[i][tier])
		}
		y := 100.0
		for _, s := range shares(during) {
			y -= s.Percent
			bars = append(bars, bar{s, columns - len(points) + i, y})
		}
	}
	return bars
}
