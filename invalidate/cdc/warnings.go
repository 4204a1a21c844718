package cdc

import (
	"log/slog"
	"sync"
	"time"
)

const (
	warnInterval = time.Minute
	maxCauses    = 1024
)

// warnings logs each cause at once, and then at most once in warnInterval: a
// column that one row lacks, every row does.
type warnings struct {
	log *slog.Logger

	mu     sync.Mutex
	causes map[cause]warned
}

type cause struct{ rule, reason string }

type warned struct {
	at    time.Time
	since int // occurrences not yet logged
}

func (w *warnings) warn(message, rule, reason string) {
	if times := w.due(cause{rule, reason}); times > 0 {
		w.log.Warn(message, "rule", rule, "reason", reason, "times", times)
	}
}

// due counts an occurrence, and returns how many are to be logged now.
func (w *warnings) due(c cause) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	last, known := w.causes[c]
	last.since++
	if known && time.Since(last.at) < warnInterval {
		w.causes[c] = last
		return 0
	}
	if w.causes == nil || len(w.causes) >= maxCauses {
		w.causes = make(map[cause]warned)
	}
	w.causes[c] = warned{at: time.Now()}
	return last.since
}
