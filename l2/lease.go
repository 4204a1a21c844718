package l2

import (
	"context"
	_ "embed"
	"fmt"
	"math/rand/v2"
	"time"
	"unsafe"

	"github.com/tiercache/tiercache/internal/clock"
)

const (
	// LeaseLife is how long a lease outlives its last renewal.
	LeaseLife = 2 * time.Second
	// RenewInterval lets a holder miss two renewals and keep its lease.
	RenewInterval = LeaseLife / 4
)

//go:embed lease.lua
var leaseSource string

var leaseScript = NewScript(leaseSource)

// A write is the arguments that lease.lua takes for one key.
type write struct {
	verb     string
	expected string
	data     string
	number   int64
}

func unsafeString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

func (w write) at(key string) Op {
	return Op{request: request{key, &w}, size: len(key) + len(w.data)}
}

// NewLease returns a lease for one attempt to claim keys, by a process that
// knows the stream up to seq.
func (s *Store) NewLease(seq uint64) Lease {
	return s.Extend(Lease{Token: rand.Uint64() | 1, Seq: seq})
}

// Extend returns l with a full life ahead of it.
func (s *Store) Extend(l Lease) Lease {
	l.Deadline = s.Clock.Shared(clock.Now() + LeaseLife)
	return l
}

// Live reports whether the holder of l is still renewing it. A deadline that
// no holder could have set is damage, or a step of Redis's clock.
func (s *Store) Live(l Lease) bool {
	left := s.Clock.Local(l.Deadline) - clock.Now()
	return l.Token != 0 && left > 0 && left < 2*LeaseLife
}

func (l Lease) token() string { return string(appendWords(nil, l.Token)) }

// Claim takes the lease on key if it is absent or still holds seen, whose
// record stays readable. Otherwise it replies with what is there, and asks the
// holder of a lease to announce its end. The key may hold about size bytes.
func Claim(key string, seen Sighting, l Lease, size int) Op {
	op := write{"claim", seen.head, unsafeString(l.seal()), int64(seen.recordAt)}.at(key)
	op.size += size
	return op
}

// Seize takes the lease on key from whoever holds it, and keeps the record
// readable. It replies with that record's checksum, for [Envelope.Holds].
func Seize(key string, l Lease) Op { return write{verb: "seize", data: unsafeString(l.seal())}.at(key) }

// Holds reports whether e has the record, or the lack of one, that a Seize found.
func (e *Envelope) Holds(seized string) bool {
	return seized == "" && e.record == 0 || seized == string(appendWords(nil, e.record))
}

// Keep renews a lease until stop is called.
func (s *Store) Keep(key string, l Lease) (stop func()) {
	ctx, cancel := context.WithCancel(s.group.Context())
	first := time.AfterFunc(RenewInterval, func() { // most leases end sooner, and need no goroutine
		for ticks := time.Tick(RenewInterval); ctx.Err() == nil; {
			s.Do(ctx, Renew(key, s.Extend(l)))
			select {
			case <-ticks:
			case <-ctx.Done():
			}
		}
	})
	return func() {
		first.Stop()
		cancel()
	}
}

// Renew moves the deadline of a lease still held to l's. It never creates one.
func Renew(key string, l Lease) Op {
	return write{"renew", l.token(), unsafeString(l.seal()), 0}.at(key)
}

// Fill ends a lease still held by storing a sealed record, for keep or, if that
// is clock.Never or more, without expiry.
func Fill(key string, l Lease, sealed []byte, keep time.Duration) Op {
	var ms int64
	if keep < clock.Never {
		ms = max(keep.Milliseconds(), 1)
	}
	return write{"fill", l.token(), unsafeString(sealed), ms}.at(key)
}

// Release ends a lease still held, for another process to take.
func Release(key string, l Lease) Op { return write{verb: "release", expected: l.token()}.at(key) }

// Fail is Release after a load that failed. It tells those waiting that the next
// holder may well have nothing for them either.
func Fail(key string, l Lease) Op { return write{verb: "fail", expected: l.token()}.at(key) }

// Erase is Fail after a load whose result is not to be stored. It removes the
// record, which that result has outdated.
func Erase(key string, l Lease) Op { return write{verb: "erase", expected: l.token()}.at(key) }

// Delete removes a key's record and revokes its lease.
func Delete(key string) Op { return write{verb: "delete"}.at(key) }

// ParseWake reads a message from the wake channel.
func ParseWake(message string) (key string, failed bool) {
	if message == "" {
		return "", false
	}
	return message[1:], message[0] == 'f'
}

func (sh *Shard) sendWrites(ctx context.Context, requests []request) ([]Reply, error) {
	return sh.send(ctx, requests, func(requests []request) *Call {
		// Pointers, since values would each be copied to the heap.
		args := append(make([]any, 0, 5+5*len(requests)), "evalsha", leaseScript.sha, len(requests))
		for i := range requests {
			args = append(args, &requests[i].key)
		}
		args = append(args, sh.store.WakeChannel, LeaseLife.Milliseconds())
		for _, r := range requests {
			args = append(args, &r.verb, &r.expected, &r.data, &r.number)
		}
		call := Command(args...)
		call.script = leaseScript
		// Once: a first copy of a claim, delayed past the second and past an
		// invalidation, would bring back the lease of a load that is now stale.
		return call.Once()
	})
}

// refused reports a write that Redis would not make, most likely for lack of memory.
func (s *Store) refused(cause error) error {
	s.refusals.Do(func() { s.Logger.Warn("tiercache: Redis refuses writes", "error", cause) })
	return fmt.Errorf("write refused: %w", cause)
}
