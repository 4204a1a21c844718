package postgres

import (
	"testing"

	"github.com/tiercache/tiercache/internal/pgtest"
)

// These statements change what queries return, and put nothing in the stream.
func TestDDL(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, "autovacuum=off")
	const (
		plain       = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1);"
		partitioned = `CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
			CREATE TABLE t0 PARTITION OF t FOR VALUES FROM (0) TO (10); CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (10) TO (20);
			INSERT INTO t VALUES (1, 1), (11, 1);`
		detach = "ALTER TABLE t DETACH PARTITION t1"
		attach = "ALTER TABLE t ATTACH PARTITION t1 FOR VALUES FROM (10) TO (20)"
	)
	start := func(t *testing.T, setup string) (*database, *recorder) {
		db := newDatabase(t, server)
		db.exec(setup)
		return db, db.follow("t")
	}
	wantEmptied := func(db *database, r *recorder) {
		db.Helper()
		if db.olderThan(15) && db.text("to_regclass('t0')") != "" {
			r.wantUnknown("", "a change of partitions")
		} else {
			r.wantUnknown("t", "the table, its partitions")
		}
	}
	// A slot inherits the catalog_xmin of older ones, and everything would look recent.
	finish := func(db *database, r *recorder) {
		r.stop()
		db.awaitSlot("NOT active")
		db.exec("SELECT pg_drop_replication_slot(current_database())")
	}

	for name, tc := range map[string]struct {
		setup, ddl, write, want string
		traceless               bool // Only a running follower can notice it.
	}{
		"rewrite": {plain + "CREATE DOMAIN flag AS bool", "ALTER TABLE t ALTER id TYPE flag USING id > 0",
			"DELETE FROM t", "delete public.t id=true", false},
		"rewrite of partitions": {partitioned, "ALTER TABLE t ALTER n TYPE bigint USING n * 100",
			"UPDATE t1 SET id = 12", "update public.t id=11 > id=12 n=100", false},
		"replacement": {plain + "CREATE PUBLICATION tiercache FOR ALL TABLES", "DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY)",
			"INSERT INTO t VALUES (2)", "insert public.t id=2", false},
		"attach": {partitioned + detach, "UPDATE t1 SET n = 2;" + attach,
			"DELETE FROM t1", "delete public.t id=11", false},
		"detach, change and attach": {partitioned, detach + "; UPDATE t1 SET n = 2;" + attach,
			"DELETE FROM t1", "delete public.t id=11", false},
		"detach": {partitioned, detach, "DELETE FROM t1; DELETE FROM t", "delete public.t id=1", true},
		"drop":   {partitioned, "DROP TABLE t1", "DELETE FROM t", "delete public.t id=1", true},
	} {
		t.Run(name, func(t *testing.T) {
			db, r := start(t, tc.setup)
			defer finish(db, r)
			db.exec(tc.ddl)
			wantEmptied(db, r)
			db.exec(tc.write)
			r.want(tc.want)
		})
		if tc.traceless {
			continue
		}
		t.Run(name+" while stopped", func(t *testing.T) {
			db, r := start(t, tc.setup)
			r.stop()
			db.exec(tc.ddl)
			r = db.record("t")
			defer finish(db, r)
			wantEmptied(db, r)
			db.exec(tc.write)
			r.want(tc.want)
		})
	}

	t.Run("none while stopped", func(t *testing.T) {
		db, r := start(t, partitioned)
		r.stop()
		db.exec("VACUUM ANALYZE t", "DELETE FROM t1")
		r = db.record("t")
		defer finish(db, r)
		r.want("delete public.t id=11")
	})

	t.Run("unfinished rewrite", func(t *testing.T) {
		db := newDatabase(t, server)
		db.exec(plain)
		db.follow("t", "items").stop()
		migration := db.connect()
		defer migration.Close(t.Context())
		_, err := migration.Exec(t.Context(), "BEGIN; ALTER TABLE t ALTER id TYPE bigint")
		must(t, err)
		r := db.record("t", "items")
		defer finish(db, r)
		db.exec("INSERT INTO items VALUES (1, 1)")
		r.want("insert public.items id=1 n=1") // Its lock holds up no other table.
	})

	t.Run("detach concurrently", func(t *testing.T) {
		db, r := start(t, partitioned)
		defer finish(db, r)
		if db.olderThan(14) {
			t.Skip("needs version 14")
		}
		// The reader keeps the detach pending, which already hides the partition from new queries.
		reader, detacher := db.connect(), db.connect()
		defer reader.Close(t.Context())
		defer detacher.Close(t.Context())
		_, err := reader.Exec(t.Context(), "BEGIN; SELECT FROM t")
		must(t, err)
		detacher.PgConn().Exec(t.Context(), detach+" CONCURRENTLY") // Sent, and not waited for.
		wantEmptied(db, r)
		db.exec("DELETE FROM t")
		r.want("delete public.t id=1")
	})
}
