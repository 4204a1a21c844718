package l2

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/batch"
	"github.com/tiercache/tiercache/internal/tasks"
)

// A batch is small enough not to hold up Redis's other clients.
const (
	batchKeys  = 512
	batchBytes = 4 << 20
)

// BatchDepth is how many batches of a kind are under way at once on a slow link.
const BatchDepth = 4

// A Shard is one primary: the only one, unless Redis is a Cluster.
type Shard struct {
	store  *Store
	client *redis.Client
	group  *tasks.Group

	// Two lanes, so that a large fill delays no read.
	reads, writes *batch.Lane[request, Reply]

	health health
}

func newShard(store *Store, node *redis.Client) *Shard {
	// The clone shares the user's pool and hooks, but not their long timeouts.
	sh := &Shard{store: store, client: node.WithTimeout(store.Timeout), group: tasks.NewGroup()}
	limits := batch.Limits{Items: batchKeys, Bytes: batchBytes, Timeout: store.Timeout, Depth: BatchDepth}
	sh.reads = batch.NewLane(sh.group, limits, sh.sendReads)
	sh.writes = batch.NewLane(sh.group, limits, sh.sendWrites)
	return sh
}

// Client returns the go-redis client of this primary.
func (sh *Shard) Client() *redis.Client { return sh.client }

func (sh *Shard) attend(f func(context.Context, *Shard)) {
	sh.group.Go(func() { f(sh.group.Context(), sh) })
}

// A Script is a Lua script.
type Script struct{ source, sha string }

// NewScript returns the Script with that source.
func NewScript(source string) *Script { return &Script{source, redis.NewScript(source).Hash()} }

// Call prepares one run of the script.
func (s *Script) Call(keys []string, args ...any) *Call {
	all := append(make([]any, 0, 3+len(keys)+len(args)), "evalsha", s.sha, len(keys))
	for _, key := range keys {
		all = append(all, key)
	}
	call := Command(append(all, args...)...)
	call.script = s
	return call
}

// A Call is a command and, after Exec, its reply.
type Call struct {
	*redis.Cmd
	script *Script
	once   bool
}

// Command prepares a plain command.
func Command(args ...any) *Call { return &Call{Cmd: redis.NewCmd(context.Background(), args...)} }

// Once forbids go-redis to send the call again after losing its reply.
func (c *Call) Once() *Call {
	c.once = true
	return c
}

// NoRetry is how go-redis learns of Once.
func (c *Call) NoRetry() bool { return c.once }

// again readies a call that Redis refused unrun for a second attempt, on a
// server that may not know its script.
func (c *Call) again() *Call {
	args := slices.Clone(c.Args())
	if c.script != nil {
		args[0], args[1] = "eval", c.script.source
	}
	c.Cmd = redis.NewCmd(context.Background(), args...)
	return c
}

// Exec runs the calls in one round trip, or in two if Redis has forgotten a
// script or moved a slot. Each call has its own error.
func (sh *Shard) Exec(ctx context.Context, calls ...*Call) {
	pipeline(ctx, sh.client.Pipeline(), calls)

	var unknown, moved []*Call
	for _, call := range calls {
		switch err := call.Err(); {
		case err == nil:
		case redis.HasErrorPrefix(err, "NOSCRIPT"):
			unknown = append(unknown, call.again())
		case sh.store.Sharded() && isRedirect(err):
			moved = append(moved, call.again())
		case IsPermanent(err) && !redis.HasErrorPrefix(err, "WRONGTYPE"):
			sh.health.refused.Store(true)
		}
	}
	if len(unknown) > 0 {
		sh.Exec(ctx, unknown...)
	}
	if len(moved) > 0 {
		sh.store.askForReroute()
		pipeline(ctx, sh.store.cluster.Pipeline(), moved)
	}
}

func pipeline(ctx context.Context, pipe redis.Pipeliner, calls []*Call) {
	for _, call := range calls {
		_ = pipe.Process(ctx, call) // only queues
	}
	_, err := pipe.Exec(ctx)
	if err == nil || IsReply(err) {
		return
	}
	for _, call := range calls {
		if call.Err() == nil && call.Val() == nil { // a hook failed the pipeline unsent
			call.SetErr(err)
		}
	}
}

func isRedirect(err error) bool {
	_, moved := redis.IsMovedError(err)
	_, ask := redis.IsAskError(err)
	return moved || ask
}
