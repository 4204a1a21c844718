// Package writequeue keeps a cache's writes in a Redis Stream until one of the
// fleet's processes has stored them. It deals in bytes and knows no Go values.
package writequeue

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tiercache/tiercache/internal/batch"
	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/tasks"
	"github.com/tiercache/tiercache/l2"
)

//go:embed queue.lua
var source string

var script = l2.NewScript(source)

// Errors that package tiered gives to its callers.
var (
	ErrFull     = errors.New("tiercache: the write queue is full")
	ErrRejected = errors.New("tiercache: write rejected")
)

var errUnchecked = errors.New("redis has not answered yet")

const (
	callKeys  = 256
	callBytes = 4 << 20
)

// A Write is a queued write, or one set aside.
type Write struct {
	Key  string // its value's Redis key
	ID   string
	Data string
	// Reason is why it was set aside.
	Reason string
}

// Config configures a Queue.
type Config struct {
	Cache     string
	MaxWrites int
	BatchSize int
	// Delay is how long writes gather before they are stored.
	Delay       time.Duration
	GiveUpAfter time.Duration
	// Linger is how long Latest still returns a write after it was stored.
	Linger time.Duration
	// Readable reports whether this process can make sense of a write's data.
	Readable func(data string) bool
	// Store writes a batch to the origin, with each key once.
	Store func(context.Context, []Write) error
	// Finish calls remove, which takes these writes off the queue.
	Finish func(stored, setAside []Write, remove func() error) error
}

// A Queue is one process's end of a cache's queue. It is safe for concurrent use.
type Queue struct {
	Config
	store *l2.Store
	group *tasks.Group
	keys  []string // the script's
	token string   // names this process's worker

	clock  l2.Clock                  // of the queue's shard
	unfit  atomic.Pointer[error]     // why writes are refused
	adds   *batch.Lane[*Write, bool] // pointers, or two equal writes would be sent as one
	latest *batch.Lane[string, string]

	written, flushing chan struct{}
	length, setAside  atomic.Int64
	failure           atomic.Pointer[error] // of this process's last Store
}

// New returns a Queue whose lanes run in group. It returns an error if Redis
// could lose the queue; if Redis is down, that is found out later.
func New(store *l2.Store, group *tasks.Group, cfg Config) (*Queue, error) {
	// The hash tag starts with a letter, since an empty one would be ignored.
	base := store.Prefix + "::{queue:" + cfg.Cache + "}"
	q := &Queue{
		Config:   cfg,
		store:    store,
		group:    group,
		keys:     []string{base, base + ":latest", base + ":aside", base + ":state", base + ":stored"},
		token:    rand.Text(),
		written:  make(chan struct{}, 1),
		flushing: make(chan struct{}, 1),
	}
	q.unfit.Store(&errUnchecked)
	limits := batch.Limits{Items: callKeys, Bytes: callBytes, Timeout: store.Timeout}
	q.adds, q.latest = batch.NewLane(group, limits, q.sendAdds), batch.NewLane(group, limits, q.sendLatest)
	if err := q.check(group.Context()); l2.IsPermanent(err) {
		return nil, err
	}
	return q, nil
}

// run calls one verb of the script.
func (q *Queue) run(ctx context.Context, verb string, args ...any) ([]string, error) {
	// Once: a second copy of a write could land after a later one.
	call, sent := script.Call(q.keys, append([]any{verb}, args...)...).Once(), clock.Now()
	if err := q.store.Call(ctx, q.keys[0], call); err != nil {
		return nil, err
	}
	reply, err := call.StringSlice()
	if err != nil {
		return nil, err
	}
	q.clock.Observe(l2.Time(number(reply[0])), sent, clock.Now())
	return reply[1:], nil
}

func number(s string) int64 {
	n, _ := strconv.ParseInt(s, 10, 64) // the script's own digits
	return n
}

func (q *Queue) check(ctx context.Context) error {
	reply, err := q.run(ctx, "check")
	switch {
	case err != nil:
		return err
	case reply[0] != "":
		err = fmt.Errorf("%w for WriteBehind: the ACL user has no permission for %s", l2.ErrUnfit, reply[0])
	case strings.HasPrefix(reply[1], "allkeys"):
		err = fmt.Errorf("%w for WriteBehind: maxmemory-policy %s could evict queued writes; use noeviction or a volatile policy", l2.ErrUnfit, reply[1])
	}
	q.unfit.Store(&err)
	return err
}

// Add queues a write. After an error other than ErrFull, it may have been queued.
func (q *Queue) Add(ctx context.Context, key, data string) error {
	if *q.unfit.Load() != nil {
		if err := q.check(ctx); err != nil {
			return err
		}
	}
	ticket, err := q.adds.Add(&Write{Key: key, Data: data}, len(key)+len(data))
	if err != nil {
		return err
	}
	// Left early, the write could land after the caller's invalidation, or after a later write.
	added, err := ticket.Wait(context.WithoutCancel(ctx))
	if err == nil && !added {
		return ErrFull
	}
	tasks.Signal(q.written)
	return err
}

func (q *Queue) sendAdds(ctx context.Context, writes []*Write) ([]bool, error) {
	args := []any{int64(q.clock.Shared(clock.Now() + q.store.Timeout)), q.MaxWrites}
	for _, w := range writes {
		args = append(args, w.Key, w.Data)
	}
	reply, err := q.run(ctx, "add", args...)
	if err != nil {
		return nil, err
	}
	if reply[0] == "late" {
		return nil, batch.ErrTimeout
	}
	added := make([]bool, len(writes))
	for i := range number(reply[0]) {
		added[i] = true
	}
	return added, nil
}

// Latest returns the data of the last queued write to each key, or "". A value
// may be about size bytes.
func (q *Queue) Latest(ctx context.Context, keys []string, size int) (data []string, err error) {
	tickets := make([]batch.Ticket[string, string], len(keys))
	for i, key := range keys {
		if tickets[i], err = q.latest.Add(key, size); err != nil {
			return nil, err
		}
	}
	data = make([]string, len(keys))
	for i, ticket := range tickets {
		if data[i], err = ticket.Wait(ctx); err != nil {
			return nil, err
		}
	}
	return data, nil
}

func (q *Queue) sendLatest(ctx context.Context, keys []string) ([]string, error) {
	args := make([]any, len(keys))
	for i, key := range keys {
		args[i] = key
	}
	return q.run(ctx, "latest", args...)
}

// Flush waits until every write queued before the call has been stored or set
// aside, and returns how many are aside.
func (q *Queue) Flush(ctx context.Context) (setAside int, err error) {
	for marker := ""; ; {
		ends, err := q.run(ctx, "ends")
		if err == nil {
			if marker == "" {
				marker = ends[1]
			}
			if ends[0] == "" || compareIDs(ends[0], marker) > 0 {
				return int(number(ends[2])), nil
			}
		} else {
			q.failure.Store(&err)
		}
		tasks.Signal(q.flushing)
		select {
		case <-time.After(10 * time.Millisecond):
		case <-q.group.Context().Done():
			return 0, batch.ErrStopped
		case <-ctx.Done():
			if failure := q.failure.Load(); failure != nil {
				return 0, fmt.Errorf("%w, after: %w", ctx.Err(), *failure)
			}
			return 0, ctx.Err()
		}
	}
}

func compareIDs(a, b string) int {
	parse := func(id string) []int64 {
		ms, seq, _ := strings.Cut(id, "-")
		return []int64{number(ms), number(seq)}
	}
	return slices.Compare(parse(a), parse(b))
}

// SetAside returns the writes that could not be stored.
func (q *Queue) SetAside(ctx context.Context) (writes []Write, err error) {
	seen := make(map[string]bool) // a scan may repeat a field
	err = q.scan(ctx, "aside", func(key, value string) error {
		id, value, _ := strings.Cut(value, " ")
		if end := 4 + int(number(value[:min(len(value), 4)])); end <= len(value) && !seen[key] {
			seen[key], writes = true, append(writes, Write{Key: key, ID: id, Reason: value[4:end], Data: value[end:]})
		}
		return nil
	})
	return writes, err
}

// EachKey calls f for each key that has a write in the queue.
func (q *Queue) EachKey(ctx context.Context, f func(key string) error) error {
	return q.scan(ctx, "latest", func(key, _ string) error { return f(key) })
}

func (q *Queue) scan(ctx context.Context, which string, f func(field, value string) error) error {
	for cursor := "0"; ; {
		page, err := q.run(ctx, "scan", which, cursor)
		for i := 1; err == nil && i < len(page); i += 2 {
			err = f(page[i], page[i+1])
		}
		if err != nil || page[0] == "0" {
			return err
		}
		cursor = page[0]
	}
}

// Retry queues again those of the writes that are still set aside.
func (q *Queue) Retry(ctx context.Context, writes []Write) error {
	defer tasks.Signal(q.written)
	return q.runEach(ctx, "retry", writes)
}

// Discard forgets those of the writes that are still set aside.
func (q *Queue) Discard(ctx context.Context, writes []Write) error {
	return q.runEach(ctx, "discard", writes)
}

func (q *Queue) runEach(ctx context.Context, verb string, writes []Write) error {
	for some := range slices.Chunk(writes, 16) { // few, since each may be large
		var args []any
		for _, w := range some {
			args = append(args, w.Key, w.ID)
		}
		if _, err := q.run(ctx, verb, args...); err != nil {
			return err
		}
	}
	return nil
}

// Size returns the numbers of queued and set-aside writes, as last seen.
func (q *Queue) Size() (queued, setAside int) { return int(q.length.Load()), int(q.setAside.Load()) }
