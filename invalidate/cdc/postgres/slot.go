package postgres

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/jackc/pglogrepl"
)

// A slot is the server's record of a follower's position.
type slot struct {
	Position    pglogrepl.LSN
	Invalidated bool
	Suitable    bool // It is of this database, and for pgoutput.
}

// slot returns the named slot, or nil.
func (db *catalog) slot(ctx context.Context, name string) (*slot, error) {
	// Going through JSON tolerates a column that older servers lack.
	s, err := queryOne[slot](ctx, db, `
		SELECT coalesce(confirmed_flush_lsn, '0/0')::text,
			(wal_status = 'lost') IS TRUE OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL,
			(database = current_database() AND plugin = 'pgoutput') IS TRUE
		FROM pg_replication_slots s WHERE slot_name = $1`, name)
	if err != nil {
		return nil, fmt.Errorf("read replication slot %s: %w", name, err)
	}
	if s != nil && !s.Suitable {
		return nil, fatalf("replication slot %s is for another database or plugin: choose another Slot", name)
	}
	return s, nil
}

// dropSlot drops a slot, if it exists. That fails while a follower uses it.
func (db *catalog) dropSlot(ctx context.Context, name string) error {
	_, err := db.conn.Exec(ctx, `SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1`, name)
	if err != nil && sqlState(err) != undefinedObject {
		return fmt.Errorf("drop replication slot %s: %w", name, err)
	}
	return nil
}

// createSlot creates a slot, and calls forget to invalidate all that came before it.
//
// Neither plain order is safe. Forget and then create, and a row that is cached
// and changed in between stays stale. Create and then forget, and after a crash
// in between the slot looks as if nothing were owed. So a temporary slot, which
// a crash removes, holds the position until forget has returned.
func (db *catalog) createSlot(ctx context.Context, name string, forget func() error) (*slot, error) {
	temporary := "tiercache_new_" + strings.ToLower(rand.Text())
	if _, err := db.conn.Exec(ctx, `SELECT pg_create_logical_replication_slot($1, 'pgoutput', true)`, temporary); err != nil {
		return nil, creationError(name, err)
	}
	// Find out now if there is no room for the copy, or every start would empty the caches in vain.
	var room bool
	err := db.conn.QueryRow(ctx, `SELECT count(*) < current_setting('max_replication_slots')::int FROM pg_replication_slots`).Scan(&room)
	if err != nil {
		return nil, creationError(name, err)
	}
	if !room {
		return nil, noRoom(name)
	}
	if err := forget(); err != nil {
		return nil, err
	}
	s := &slot{Suitable: true}
	err = db.conn.QueryRow(ctx, `SELECT lsn::text FROM pg_copy_logical_replication_slot($1, $2, false)`, temporary, name).Scan(&s.Position)
	if err != nil {
		return nil, creationError(name, err)
	}
	return s, db.dropSlot(ctx, temporary)
}

func creationError(name string, err error) error {
	// The second is the server's answer when it allows no slots at all.
	if sqlState(err) == limitExceeded || sqlState(err) == notInRequiredState && strings.Contains(err.Error(), "max_replication_slots") {
		return noRoom(name)
	}
	return fmt.Errorf("create replication slot %s: %w", name, err)
}

func noRoom(name string) error {
	return fatalf("creating replication slot %s takes two free slots: raise max_replication_slots, or drop unused slots", name)
}
