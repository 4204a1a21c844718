package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/tiercache/tiercache/tiered"
)

// ErrUnreadable reports rows that are damaged, or come from a later release. They
// stay in the table, and hold up no others.
var ErrUnreadable = errors.New("outbox: unreadable rows are kept")

// retryPause is the least time between attempts on a failing database.
const retryPause = time.Second

// Relay calls [Outbox.Drain] at each Interval, and logs its errors. It returns
// only ctx's error, or [tiered.ErrClosed] once it finds the client closed.
//
// Any number of relays may run. They take no locks, so one that is cut off from
// Redis keeps no row from the others, and two may deliver the same row.
func (o *Outbox) Relay(ctx context.Context, db *sql.DB, client *tiered.Client) error {
	var trouble string // as last logged
	for {
		pause := o.interval
		switch _, err := o.Drain(ctx, db, client); {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, tiered.ErrClosed):
			return err
		case err != nil:
			if err.Error() != trouble {
				trouble = err.Error()
				o.log.Error("tiercache: the outbox cannot be emptied", "error", err)
			}
			if !errors.Is(err, ErrUnreadable) {
				pause = max(pause, retryPause)
			}
		case trouble != "":
			trouble = ""
			o.log.Info("tiercache: the outbox is in order again")
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Drain delivers and removes the rows committed before the call, and returns
// their number. While Redis is down, it waits. If it had to leave rows that it
// cannot read, it returns [ErrUnreadable] after delivering the rest.
func (o *Outbox) Drain(ctx context.Context, db *sql.DB, client *tiered.Client) (delivered int, err error) {
	// No position is kept between calls: a transaction can take id 1 and commit
	// after id 2 was delivered. For its sake too, a call must end under any load.
	last, err := o.number(ctx, db, o.sql.lastID)
	if err != nil {
		return 0, err
	}
	var kept unreadable
	for after := int64(0); after < last; {
		batch, err := o.read(ctx, db, after, last)
		if err != nil {
			return delivered, err
		}
		if len(batch) == 0 {
			break
		}
		after = batch[len(batch)-1].id

		refs, ids := decodeBatch(batch, &kept)
		if len(ids) == 0 {
			continue
		}
		if err := deliver(ctx, client, refs); err != nil {
			return delivered, fmt.Errorf("outbox: delivering: %w", err)
		}
		if err := o.remove(ctx, db, ids); err != nil {
			return delivered, err
		}
		delivered += len(ids)
	}
	return delivered, kept.err()
}

// decodeBatch returns the refs and ids of the readable rows, and notes the others.
func decodeBatch(batch []row, kept *unreadable) (refs []tiered.Ref, ids []string) {
	for _, r := range batch {
		if some, err := decode(r.refs); err != nil {
			kept.count++
			kept.first = cmp.Or(kept.first, fmt.Errorf("the first has id %d: %w", r.id, err))
		} else {
			refs, ids = append(refs, some...), append(ids, strconv.FormatInt(r.id, 10))
		}
	}
	return refs, ids
}

// deliver returns nil once Redis has acknowledged. What is deferred lives only in
// the memory of this process, so its rows must stay until it has been sent.
func deliver(ctx context.Context, client *tiered.Client, refs []tiered.Ref) error {
	err := client.Invalidate(ctx, refs...)
	if errors.Is(err, tiered.ErrDeferred) {
		return client.Sync(ctx)
	}
	return err
}

type unreadable struct {
	count int
	first error
}

func (u unreadable) err() error {
	if u.count == 0 {
		return nil
	}
	return fmt.Errorf("%w, %d in all; %w", ErrUnreadable, u.count, u.first)
}
