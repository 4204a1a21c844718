package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pglogrepl"
	"golang.org/x/sync/errgroup"

	"github.com/tiercache/tiercache/invalidate/cdc"
)

// A follower is the state of one Run that outlives a connection.
type follower struct {
	*source
	sink cdc.Sink
	// versions are those of the tables whose past the sink has been told about.
	versions map[tableName]string
	// unreadable is why the slot has to be replaced, if the stream showed that.
	unreadable string
}

// follow connects, sets up what is missing and streams until something fails.
func (f *follower) follow(ctx context.Context) error {
	db, err := openCatalog(ctx, f.conn)
	if err != nil {
		return err
	}
	defer db.close()
	senderTimeout, err := db.checkServer(ctx)
	if err != nil {
		return err
	}
	// Opened early, so that a user who may not replicate changes nothing.
	stream, err := openStream(ctx, f.conn, senderTimeout)
	if err != nil {
		return err
	}
	defer stream.close()

	tables, position, err := f.prepare(ctx, db)
	if err != nil {
		return err
	}
	if err := stream.start(ctx, f.slot, f.publication, position); err != nil {
		return f.noteUnreadable(err)
	}
	f.log.Info("postgres: following", "position", position.String())

	q := newQueue()
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return stream.receive(ctx, newDecoder(db, f.sink, tables), q) })
	g.Go(func() error { return stream.report(ctx) })
	g.Go(func() error { return f.forward(ctx, db, q, stream) })
	g.Go(func() error { return f.watch(ctx, db) })
	return f.noteUnreadable(g.Wait())
}

// prepare makes sure of the publication and the slot, and tells the sink of
// whatever the stream from that slot will not show.
func (f *follower) prepare(ctx context.Context, db *catalog) ([]table, pglogrepl.LSN, error) {
	// Read before the tables, in case another follower is creating it.
	pub, err := db.publication(ctx, f.publication)
	if err != nil {
		return nil, 0, err
	}
	tables, err := f.wantedTables(ctx, db)
	if err != nil {
		return nil, 0, err
	}
	slot, err := db.slot(ctx, f.slot)
	if err != nil {
		return nil, 0, err
	}

	lost := f.unreadable
	if pub == nil {
		lost = "is older than publication " + f.publication
		err = checkIdentities(tables)
	} else {
		err = pub.checkCovers(tables)
	}
	if err != nil {
		return nil, 0, err
	}
	switch {
	case slot == nil:
		lost = "did not exist"
	case slot.Invalidated:
		lost = "was invalidated by the server, as for exceeding max_slot_wal_keep_size"
	case db.version < 15 && slices.ContainsFunc(tables, func(t table) bool { return t.Partitioned && f.hasGap(t) }):
		// Such a server, having passed over a table's row, goes on doing so after the table is attached.
		lost = "is older than a change of partitions"
	}

	if lost == "" {
		err = f.deliver(ctx, f.gaps(tables))
	} else {
		tables, slot, err = f.startOver(ctx, db, tables, pub == nil, lost)
	}
	if err != nil {
		return nil, 0, err
	}
	f.versions, f.unreadable = versions(tables), ""
	return tables, slot.Position, nil
}

// startOver replaces the slot, and returns the tables as they are then.
func (f *follower) startOver(ctx context.Context, db *catalog, tables []table, publish bool, why string) ([]table, *slot, error) {
	// The slot goes first: it cannot be read with a publication made after it.
	if err := db.dropSlot(ctx, f.slot); err != nil {
		return nil, nil, err
	}
	if publish {
		err := db.createPublication(ctx, f.publication, tables)
		if err != nil {
			return nil, nil, err
		}
		if tables, err = f.wantedTables(ctx, db); err != nil {
			return nil, nil, err
		}
	}
	f.log.Info("postgres: creating the replication slot, once open transactions have ended")
	slot, err := db.createSlot(ctx, f.slot, func() error {
		reason := fmt.Sprintf("replication slot %s %s, so earlier changes are unknown", f.slot, why)
		return f.deliver(ctx, []cdc.Change{{Op: cdc.Unknown, Reason: reason}})
	})
	return tables, slot, err
}

// hasGap reports whether a table may have changed, since the slot's position, in
// a way that the stream does not show.
func (f *follower) hasGap(t table) bool {
	known, seen := f.versions[t.tableName]
	return seen && known != t.Version || !seen && t.Recent
}

// gaps returns an Unknown for each table that has a gap.
func (f *follower) gaps(tables []table) (changes []cdc.Change) {
	for _, t := range tables {
		if f.hasGap(t) {
			changes = append(changes, t.unknown("the table, its partitions or its place in publication "+f.publication+" changed"))
		}
	}
	return changes
}

// noteUnreadable turns an error that the slot would give forever into a reason
// to replace it.
func (f *follower) noteUnreadable(err error) error {
	if code := sqlState(err); code != undefinedObject && code != undefinedFile && !errors.Is(err, errSkipped) {
		return err
	}
	f.unreadable = "could not be read (" + err.Error() + ")"
	return errors.New("the slot " + f.unreadable)
}

// forward passes the queue's batches to the sink, and only then confirms them.
func (f *follower) forward(ctx context.Context, db *catalog, q *queue, stream *stream) error {
	for {
		b, err := q.take(ctx)
		if err != nil {
			return err
		}
		if err := db.awaitVisible(ctx, b.xids); err != nil {
			return err
		}
		if err := f.deliver(ctx, b.changes); err != nil {
			return err
		}
		stream.confirm(b.position)
	}
}

func (f *follower) deliver(ctx context.Context, changes []cdc.Change) error {
	if len(changes) == 0 {
		return nil
	}
	if err := f.sink.Deliver(ctx, changes); err != nil {
		return fatalf("deliver: %w", err)
	}
	return nil
}

// watch ends the connection when the setup changes, which the stream does not
// show: a table that a migration replaces just falls silent.
func (f *follower) watch(ctx context.Context, db *catalog) error {
	for {
		if err := sleep(ctx, f.checkInterval); err != nil {
			return err
		}
		if _, err := db.checkServer(ctx); err != nil {
			return err
		}
		tables, err := f.wantedTables(ctx, db)
		if err != nil {
			return err
		}
		unpublished := slices.ContainsFunc(tables, func(t table) bool { return len(t.Unpublished) > 0 })
		if unpublished || !maps.Equal(versions(tables), f.versions) {
			return errors.New("the tables or the publication have changed")
		}
	}
}

func (f *follower) wantedTables(ctx context.Context, db *catalog) ([]table, error) {
	return db.tables(ctx, f.sink, f.publication, f.slot)
}
