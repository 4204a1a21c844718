// Package tasks ties goroutines to the life of their owner.
package tasks

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A Group runs goroutines until it is stopped. Unlike a sync.WaitGroup, it may
// be asked to start one while it is stopping.
type Group struct {
	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.RWMutex // orders Enter against Stop
	running sync.WaitGroup

	tasks chan func() // to the idle goroutines
	idle  atomic.Int32
}

const maxIdle = 128

// NewGroup returns a running Group.
func NewGroup() *Group {
	g := &Group{tasks: make(chan func())}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	return g
}

// Context returns a context that ends when the group is stopped.
func (g *Group) Context() context.Context { return g.ctx }

// Stopped reports whether Stop has been called.
func (g *Group) Stopped() bool { return g.ctx.Err() != nil }

// Enter makes Stop wait for the caller's Leave. It reports false, and needs no
// Leave, if the group has stopped.
func (g *Group) Enter() bool {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.Stopped() {
		return false
	}
	g.running.Add(1)
	return true
}

// Leave undoes Enter.
func (g *Group) Leave() { g.running.Done() }

// Go runs f in another goroutine, or reports false if the group has stopped.
func (g *Group) Go(f func()) bool {
	if !g.Enter() {
		return false
	}
	select {
	case g.tasks <- f:
	default:
		go g.work(f)
	}
	return true
}

// work stays for further tasks, since a new goroutine spends longer growing its
// stack than a load or a round trip spends on its own code.
func (g *Group) work(f func()) {
	for f != nil {
		func() {
			defer g.Leave()
			f()
		}()
		f = g.next()
	}
}

func (g *Group) next() func() {
	defer g.idle.Add(-1)
	if g.idle.Add(1) > maxIdle {
		return nil
	}
	select {
	case f := <-g.tasks:
		return f
	case <-g.ctx.Done():
		return nil
	}
}

// Sleep waits for d, or reports false as soon as the group stops.
func (g *Group) Sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-g.ctx.Done():
		return false
	}
}

// Stop ends the group's context and waits for its members, but no longer than
// patience: one may be held in code that ignores its context.
func (g *Group) Stop(patience time.Duration) {
	g.mu.Lock()
	g.cancel()
	g.mu.Unlock()

	left := make(chan struct{})
	go func() {
		g.running.Wait()
		close(left)
	}()
	select {
	case <-left:
	case <-time.After(patience):
	}
}

// Signal wakes the goroutine that waits on a channel of one slot, now or when it next does.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
