package keyfilter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bits-and-blooms/bloom/v3"
	"github.com/cespare/xxhash/v2"
	"golang.org/x/time/rate"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/tasks"
)

const (
	// How often Redis is looked at, with a filter in use and without.
	idleTick, eagerTick = time.Second, 100 * time.Millisecond
	// peerPatience is how long a process waits for a peer's copy before it scans.
	peerPatience = 3 * idleTick
	// scanRest keeps the origin from spending over a tenth of its time being scanned.
	scanRest = 9
	// failureRest is the least pause after a failed scan.
	failureRest    = 5 * time.Second
	minScanTimeout = 10 * time.Minute
)

// A runner is the state of Run.
type runner struct {
	*Filter
	group     *tasks.Group
	askedAt   clock.Instant // since when it has waited for a peer's copy, or 0
	restUntil clock.Instant
}

// Run fetches, shares and rebuilds the filter until the group stops.
func (f *Filter) Run(group *tasks.Group) {
	r, complaints := runner{Filter: f, group: group}, rate.Sometimes{Interval: time.Minute}
	for tick := time.Duration(0); group.Sleep(tick); {
		if f.stream.Trusts(clock.Now()) {
			if err := r.step(group.Context()); err != nil && !group.Stopped() {
				complaints.Do(func() { f.store.Logger.Warn("tiercache: cannot update the key filter", "cache", f.Cache, "error", err) })
			}
		}
		if tick = eagerTick; f.Ready() {
			tick = idleTick
		}
	}
}

func (r *runner) step(ctx context.Context) error {
	stored, err := r.look(ctx)
	if err != nil {
		return nil // an outage is logged elsewhere
	}
	usable := stored.present && r.valid(stored.header)
	ours, have := r.current()
	behind := !have || !r.valid(ours) || ours.ScannedAt < stored.ScannedAt
	if usable && behind && r.covers(stored.header) {
		if bits, err := r.download(ctx, stored.header); err == nil {
			r.adopt(stored.header, bits)
			r.askedAt = 0
			return nil
		}
	}

	now := clock.Now()
	age := now - r.store.Clock.Local(stored.ScannedAt)
	due := !usable || age > r.Interval || !behind && (ours.Keys > ours.Capacity || r.outdated.Load())
	abandoned := r.askedAt != 0 && now-r.askedAt > peerPatience
	switch {
	case r.store.Live(stored.seen.Lease):
		r.askedAt = 0
	case (due || abandoned) && now >= r.restUntil && (!stored.present || age > scanRest*stored.ScanTook):
		r.askedAt = 0
		if err = r.publish(ctx, stored, r.scan); err != nil {
			r.restUntil = clock.Now() + max(scanRest*(clock.Now()-now), failureRest)
		}
		return err
	case usable && behind:
		// Our notes start after it was made. A peer's copy is up to date.
		if r.askedAt == 0 {
			r.askedAt = now
		}
		return r.askForCopy(ctx, stored.header)
	case usable && stored.wanted:
		return r.publish(ctx, stored, r.snapshot)
	}
	return nil
}

// scan builds a filter from the origin, and puts it to use here.
func (r *runner) scan(ctx context.Context) (h header, bits *bloom.BloomFilter, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, r.Lag+max(r.Interval, minScanTimeout)) // it holds the fleet's lease
	defer cancel()
	view := r.stream.View()
	h = header{Epoch: view.Epoch, ScanSeq: view.Seq()}
	if !r.group.Sleep(r.Lag) {
		return h, nil, ctx.Err()
	}

	start := clock.Now()
	var hashes []uint64
	if err := r.Scan(ctx, func(key string) error {
		if hashes = append(hashes, xxhash.Sum64String(key)); len(hashes) > MaxKeys {
			return fmt.Errorf("the origin has over %d keys", MaxKeys)
		}
		return ctx.Err()
	}); err != nil {
		return h, nil, err
	}
	h.Position, h.Keys, h.Capacity = h.ScanSeq, len(hashes), len(hashes)*3/2+10_000
	h.ScannedAt, h.ScanTook = r.store.Clock.Shared(clock.Now()), clock.Now()-start
	bits = bloom.NewWithEstimates(uint(h.Capacity), falsePositives)
	for _, hash := range hashes {
		bits.Add(hashed(hash))
	}
	r.adopt(h, bits.Copy())
	return h, bits, ctx.Err()
}

// snapshot copies the filter in use, with all that it has heard.
func (r *runner) snapshot(ctx context.Context) (header, *bloom.BloomFilter, error) {
	if err := r.stream.CatchUp(ctx); err != nil { // with the process that asked
		return header{}, nil, err
	}
	position := r.stream.Applied() // first: the copy may hold more than it claims, never less
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.bits == nil {
		return header{}, nil, errors.New("the filter was given up meanwhile")
	}
	h := r.header
	h.Position = max(position, h.Position)
	return h, r.bits.Copy(), nil
}
