package l2

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/batch"
)

// An Op is an operation on one key. Store.Run sets its Reply.
type Op struct {
	Reply

	request
	size   int
	ticket batch.Ticket[request, Reply]
}

// A Reply is the outcome of an Op.
type Reply struct {
	// Stored is what the key holds, after a Get or a refused Claim.
	Stored string
	// Done reports that a write was made.
	Done bool
	// Err means that Redis did not answer or refused. A write may yet be made.
	Err error
}

type request struct {
	key string
	*write
}

// Get reads a key that is expected to hold about size bytes.
func Get(key string, size int) Op { return Op{request: request{key: key}, size: len(key) + size} }

// Beside counts what the key was seen to hold towards the size of op's batch,
// since the script reads it.
func (op Op) Beside(seen Sighting) Op {
	op.size += seen.size
	return op
}

// Do is Run for one Op.
func (s *Store) Do(ctx context.Context, op Op) Reply {
	ops := [1]Op{op}
	s.Run(ctx, ops[:])
	return ops[0].Reply
}

// Call runs one command on the shard of key, outside the batches.
func (s *Store) Call(ctx context.Context, key string, call *Call) error {
	shard, err := s.ShardFor(key)
	if err != nil {
		return err
	}
	shard.ExecTimed(ctx, call)
	return call.Err()
}

// Run carries out ops, batched with those of other callers, in one round trip
// to each shard if they fit in a batch.
func (s *Store) Run(ctx context.Context, ops []Op) {
	for i := range ops {
		ops[i].Err = s.enqueue(&ops[i])
	}
	for i := range ops {
		if ops[i].Err == nil {
			ops[i].ticket.Send()
		}
	}
	for i := range ops {
		if op := &ops[i]; op.Err == nil {
			var err error
			if op.Reply, err = op.ticket.Wait(ctx); err != nil {
				op.Err = err
			}
		}
	}
}

func (s *Store) enqueue(op *Op) error {
	shard, err := s.ShardFor(op.key)
	if err != nil {
		return err
	}
	// A read would most likely wait out its timeout, and has the origin to go to.
	if (op.write == nil || op.verb == "claim") && shard.health.wary.Load() {
		return errUnanswered
	}
	lane := shard.writes
	if op.write == nil {
		lane = shard.reads
	}
	op.ticket, err = lane.Add(op.request, op.size)
	return err
}

func (sh *Shard) sendReads(ctx context.Context, requests []request) ([]Reply, error) {
	return sh.send(ctx, requests, func(requests []request) *Call {
		if sh.store.Sharded() {
			// GETEX counts as a write, so neither go-redis nor a demoted
			// primary lets a replica answer it.
			return Command("getex", requests[0].key)
		}
		args := append(make([]any, 0, 1+len(requests)), "mget")
		for i := range requests {
			args = append(args, &requests[i].key) // a string would be copied to the heap
		}
		return Command(args...)
	})
}

// send makes one call for all the requests, or on a Cluster one for each.
func (sh *Shard) send(ctx context.Context, requests []request, prepare func([]request) *Call) ([]Reply, error) {
	perCall := len(requests)
	if sh.store.Sharded() {
		perCall = 1
	}
	calls := make([]*Call, 0, len(requests)/perCall)
	for some := range slices.Chunk(requests, perCall) {
		calls = append(calls, prepare(some))
	}
	sh.Exec(ctx, calls...)

	replies := make([]Reply, len(requests))
	for i, call := range calls {
		sh.readReplies(call, replies[i*perCall:][:perCall])
	}
	return replies, nil
}

func (sh *Shard) readReplies(call *Call, replies []Reply) {
	result, err := call.Result()
	if errors.Is(err, redis.Nil) || redis.HasErrorPrefix(err, "WRONGTYPE") {
		err = nil
	}
	results, ok := result.([]any)
	if !ok {
		results = []any{result}
	}
	if err == nil && len(results) != len(replies) {
		err = fmt.Errorf("%d replies for %d keys", len(results), len(replies))
	}
	if err != nil {
		for i := range replies {
			replies[i].Err = err
		}
		return
	}
	if !sh.health.answered.Load() {
		sh.health.answered.Store(true)
	}
	for i, result := range results {
		switch result := result.(type) {
		case string:
			replies[i].Stored = result
		case int64:
			replies[i].Done = result == 1
		case error:
			replies[i].Err = sh.store.refused(result)
		}
	}
}
