package postgres

import (
	"testing"
	"time"

	"github.com/tiercache/tiercache/internal/pgtest"
)

func TestPositionWaitsForTheSink(t *testing.T) {
	t.Parallel()
	db := newDatabase(t, pgtest.Start(t, "wal_sender_timeout=2s"))
	r := db.follow("items")
	sender := db.slot("active_pid")
	db.exec("INSERT INTO items SELECT generate_series(1, 10000)") // more than the queue holds
	end := db.text("pg_current_wal_lsn()")

	time.Sleep(3 * time.Second)
	if db.slot("active_pid") != sender {
		t.Error("the connection did not outlast wal_sender_timeout")
	}
	if db.slot("confirmed_flush_lsn < '"+end+"'") != "true" {
		t.Error("undelivered changes were confirmed")
	}

	standby := db.record("items")
	r.stop()
	standby.want("insert public.items id=1 n=NULL")
	for range 9999 {
		standby.next()
	}
	db.awaitSlot("confirmed_flush_lsn >= '" + end + "'")
}

func TestLostPosition(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, "max_slot_wal_keep_size=32MB")
	const write, written = "INSERT INTO items VALUES (1, 1)", "insert public.items id=1 n=1"

	t.Run("stopped before the Unknown is delivered", func(t *testing.T) {
		db := newDatabase(t, server)
		r := db.record("items")
		eventually(t, "a delivery", func() bool { return r.largest.Load() > 0 })
		r.stop()

		r = db.record("items")
		eventually(t, "a delivery", func() bool { return r.largest.Load() > 0 })
		db.exec(write) // This may be too late for the Unknown to cover.
		r.wantUnknown("", "did not exist")
		r.want(written)
	})

	for name, tc := range map[string]struct {
		meanwhile []string
		reason    string
	}{
		"slot dropped":        {[]string{"SELECT pg_drop_replication_slot(current_database())"}, "did not exist"},
		"publication dropped": {[]string{"DROP PUBLICATION tiercache"}, "older than publication"},
		"log purged": {[]string{
			"CREATE TABLE a (); SELECT pg_switch_wal()", "CREATE TABLE b (); SELECT pg_switch_wal()",
			"CREATE TABLE c (); SELECT pg_switch_wal()", "CREATE TABLE d (); SELECT pg_switch_wal()", "CHECKPOINT",
		}, "max_slot_wal_keep_size"},
	} {
		t.Run(name, func(t *testing.T) {
			db := newDatabase(t, server)
			db.follow("items").stop()
			db.awaitSlot("NOT active")
			db.exec(tc.meanwhile...)
			r := db.record("items")
			r.wantUnknown("", tc.reason)
			db.exec(write)
			r.want(written)
		})
	}

	t.Run("publication replaced", func(t *testing.T) {
		db := newDatabase(t, server)
		db.follow("items").stop()
		db.exec("DROP PUBLICATION tiercache", "INSERT INTO items VALUES (2, 2)", "CREATE PUBLICATION tiercache FOR TABLE items")
		r := db.record("items")
		r.wantUnknown("items", "its place in publication")
		r.wantUnknown("", "could not be read")
		db.exec(write)
		r.want(written)
	})
}

func TestQuietTableKeepsNoLog(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	db, busy := newDatabase(t, server), newDatabase(t, server)
	db.follow("items")
	busy.exec("INSERT INTO items SELECT generate_series(1, 1000)")
	end := db.text("pg_current_wal_lsn()")
	eventually(t, "the log to be released", func() bool {
		busy.exec("DELETE FROM items WHERE id = (SELECT min(id) FROM items)", "CHECKPOINT")
		return db.slot("restart_lsn >= '"+end+"'") == "true"
	})
}

func TestDeliveryWaitsUntilTheCommitIsVisible(t *testing.T) {
	t.Parallel()
	db := newDatabase(t, pgtest.Start(t, "synchronous_standby_names=absent", "synchronous_commit=local"))
	r := db.follow("items")

	conn := db.connect()
	defer conn.Close(t.Context())
	committed := make(chan error)
	go func() {
		_, err := conn.Exec(t.Context(), "SET synchronous_commit = on; INSERT INTO items VALUES (1, 1)")
		committed <- err
	}()
	const waiting = " FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
	eventually(t, "the commit to wait for the standby", func() bool { return db.text("SELECT true"+waiting) == "true" })
	select {
	case c := <-r.changes:
		t.Errorf("%s was delivered while a loader could still read the old row", describe(c))
	case <-time.After(500 * time.Millisecond):
	}
	db.exec("SELECT pg_cancel_backend(pid)" + waiting) // ends the wait, and not the commit
	must(t, <-committed)
	r.want("insert public.items id=1 n=1")
}

func TestNamesStandby(t *testing.T) {
	for setting, want := range map[string]bool{
		"": false, "a, tiercache2": false, "*": true, "ANY 1 (*)": true, `FIRST 2 (a,"TierCache")`: true,
	} {
		if got := namesStandby(setting, "tiercache"); got != want {
			t.Errorf("namesStandby(%q) = %v", setting, got)
		}
	}
}
