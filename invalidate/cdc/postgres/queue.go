package postgres

import (
	"context"

	"github.com/jackc/pglogrepl"

	"github.com/tiercache/tiercache/invalidate/cdc"
)

// A batch is full when it reaches either of these.
const (
	batchChanges = 2048
	batchBytes   = 4 << 20
)

// A batch is a stretch of the stream. It may begin and end inside transactions,
// since the server sends only those that have committed.
type batch struct {
	changes []cdc.Change
	xids    []uint32 // the transactions that made the changes
	bytes   int
	// position may be confirmed once the changes are delivered. Zero is none.
	position pglogrepl.LSN
}

// A queue is the one batch that fills while the one before it is delivered. So a
// lone commit waits for nothing, and a slow sink holds back the server.
//
// The batch is in the channel that names its state, unless it is being changed.
type queue struct{ empty, partial, full chan *batch }

func newQueue() *queue {
	q := &queue{make(chan *batch, 1), make(chan *batch, 1), make(chan *batch, 1)}
	q.empty <- new(batch)
	return q
}

// put waits for room in the batch, and lets add append to it.
func (q *queue) put(ctx context.Context, add func(*batch)) error {
	var b *batch
	select {
	case b = <-q.empty:
	case b = <-q.partial:
	case <-ctx.Done():
		return ctx.Err()
	}
	add(b)
	if len(b.changes) >= batchChanges || b.bytes >= batchBytes {
		q.full <- b
	} else {
		q.partial <- b
	}
	return nil
}

// take waits until something has been put, and returns all of it.
func (q *queue) take(ctx context.Context) (b *batch, err error) {
	select {
	case b = <-q.partial:
	case b = <-q.full:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	q.empty <- new(batch)
	return b, nil
}
