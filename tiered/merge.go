package tiered

import (
	"sync"
	"time"
)

const (
	// mergeWait is the longest that a call waits for company while a slot is free.
	mergeWait = 2 * time.Millisecond
	maxMerged = 1000
)

// A merger gathers single calls into shared flights, for MergeLoads. A call that
// finds no merged flight under way leaves at once; the others leave together.
type merger[K comparable, V any] struct {
	mu      sync.Mutex
	running int
	next    *flight[K, V] // that of the first call waiting
	calls   []*call[K, V]
	timer   *time.Timer
}

func (m *merger[K, V]) add(f *flight[K, V], calls []*call[K, V]) {
	m.mu.Lock()
	if m.next == nil {
		m.next = f
	}
	for _, c := range calls {
		c.flight.Store(m.next)
	}
	m.calls = append(m.calls, calls...)
	if m.running > 0 && m.timer == nil {
		m.timer = time.AfterFunc(mergeWait, func() {
			m.mu.Lock()
			m.sendAndUnlock(m.running < f.cfg.MaxLoads)
		})
	}
	m.sendAndUnlock(m.running == 0 || len(m.calls) >= maxMerged)
}

// hasRoom reports whether fewer than limit flights are under way.
func (m *merger[K, V]) hasRoom(limit int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.running < limit
}

func (m *merger[K, V]) sendAndUnlock(send bool) {
	f, calls := m.next, m.calls
	if !send || f == nil {
		m.mu.Unlock()
		return
	}
	if m.timer != nil {
		m.timer.Stop()
	}
	m.running++
	m.next, m.calls, m.timer = nil, nil, nil
	m.mu.Unlock()

	f.onFinish = func() {
		m.mu.Lock()
		m.running--
		m.sendAndUnlock(true)
	}
	fly := func() {
		defer f.finish()
		f.run(calls)
	}
	if !f.client.tasks.Go(fly) {
		fly() // only to fail the calls
	}
}
