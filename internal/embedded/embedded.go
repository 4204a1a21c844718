// Package embedded runs miniredis inside the process, with TTLs that run out
// in real time. It is for examples and unit tests: it never evicts, and its
// scripts are far slower than a real server's.
package embedded

import (
	"context"
	"fmt"
	"time"

	"github.com/alicebob/miniredis/v2"
)

// A sweep sorts every key under the server's one lock, so sweeps are spaced
// by what they cost.
const (
	minPause     = 10 * time.Millisecond
	pausePerCost = 20
)

// Server is an in-process Redis on a loopback port.
//
// A key expires within one sweep of its TTL, early or late. Sweeps are 10 ms
// apart on a small server, and a few hundred with 30,000 keys.
type Server struct {
	redis *miniredis.Miniredis
	addr  string
	stop  context.CancelFunc
	done  chan struct{}
}

// Start runs a server on a free loopback port.
func Start() (*Server, error) {
	m, err := miniredis.Run()
	if err != nil {
		return nil, fmt.Errorf("start embedded Redis: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{redis: m, addr: m.Addr(), stop: stop, done: make(chan struct{})}
	go s.expire(ctx)
	return s, nil
}

// Addr returns the server's host:port.
func (s *Server) Addr() string { return s.addr }

// Close stops the server and its goroutines. It may be called more than once.
func (s *Server) Close() {
	s.stop()
	<-s.done
	s.redis.Close()
}

// expire feeds real time to miniredis, whose TTLs otherwise stand still.
func (s *Server) expire(ctx context.Context) {
	defer close(s.done)
	ticker := time.NewTicker(minPause)
	defer ticker.Stop()

	last := time.Now()
	var lastCost time.Duration
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := time.Now()
		s.redis.FastForward(now.Sub(last))
		cost := time.Since(now)

		// One slow sweep is more likely a descheduled thread than a large
		// keyspace, so go by the cheaper of the last two.
		ticker.Reset(max(minPause, pausePerCost*min(cost, lastCost)))
		last, lastCost = now, cost
	}
}
