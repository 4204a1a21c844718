package invalidate

import (
	"sync"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/l2"
)

// journalSpan is how far back a journal reaches, at the least.
const journalSpan = time.Minute

// A journal remembers this process's recent invalidations, to be sent again if
// Redis forgets them in a failover or a restart.
type journal struct {
	mu           sync.Mutex
	young, old   backlog
	youngStarted clock.Instant
}

func (j *journal) add(store *l2.Store, targets []Target) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.young.add(store, targets)
}

func (j *journal) targets() []Target {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.young.appendTo(j.old.appendTo(nil))
}

// age forgets what is old enough. Time stands still in an outage, however long:
// what Redis acknowledged just before it is what it is likeliest to lose.
func (j *journal) age(store *l2.Store) {
	for _, shard := range store.Shards() {
		if shard.Down() != nil {
			return
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if now := clock.Now(); now-j.youngStarted >= journalSpan {
		j.old, j.young, j.youngStarted = j.young, backlog{}, now
	}
}
