package postgres

import (
	"strings"
	"testing"

	"github.com/tiercache/tiercache/internal/pgtest"
)

func TestConfig(t *testing.T) {
	for _, tc := range []struct {
		cfg  Config
		want string
	}{
		{Config{}, "URL"},
		{Config{URL: "postgres://u:hunter2@h:port/db"}, "URL"},
		{Config{URL: "postgres://u:12/hunter2@h/db"}, "URL"},
		{Config{URL: "postgres://u@h/db?password=hunter2&sslmode=what"}, "URL"},
		{Config{URL: "password = 'hunter2"}, "URL"},
		{Config{URL: "postgres://h/db", Slot: "a-b"}, "Slot"},
		{Config{URL: "postgres://h/db", Publication: "it's"}, "Publication"},
	} {
		_, err := New(tc.cfg)
		if err == nil || !strings.Contains(err.Error(), "setting "+tc.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v gave %v, want an error that names %s and no password", tc.cfg, err, tc.want)
		}
	}
}

func TestWrongServer(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{"wal_level=replica", "max_replication_slots=0", "max_replication_slots=1"} {
		t.Run(setting, func(t *testing.T) {
			name, _, _ := strings.Cut(setting, "=")
			newDatabase(t, pgtest.Start(t, setting)).record("items").wantError(name)
		})
	}
}

func TestWrongDatabase(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	const (
		plain       = "CREATE TABLE t (id int PRIMARY KEY);"
		partitioned = "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE t0 PARTITION OF t DEFAULT;"
		publish     = "CREATE PUBLICATION tiercache FOR TABLE "
	)
	for _, tc := range []struct{ setup, want string }{
		{"CREATE VIEW t AS SELECT * FROM items", "table t does not exist"},
		{"CREATE UNLOGGED TABLE t (id int PRIMARY KEY)", "UNLOGGED"},
		{"CREATE TABLE t (id int)", "REPLICA IDENTITY FULL"},
		{"CREATE TABLE t (id int PRIMARY KEY DEFERRABLE)", "REPLICA IDENTITY FULL"},
		{"CREATE TABLE t (id int) PARTITION BY RANGE (id); ALTER TABLE t REPLICA IDENTITY FULL", "new partitions"},
		{partitioned + "ALTER TABLE t0 REPLICA IDENTITY NOTHING", "public.t0"},
		{plain + publish + "items", "ADD TABLE public.t"},
		{partitioned + publish + "items", `ADD TABLE "public"."t"`},
		{plain + "CREATE TABLE child (PRIMARY KEY (id)) INHERITS (t);" + publish + "ONLY t", "ADD TABLE public.child"},
		{plain + publish + "t WITH (publish = 'insert, update, delete')", "truncate"},
		{partitioned + publish + "t WITH (publish_via_partition_root)", "publish_via_partition_root"},
	} {
		t.Run(tc.want, func(t *testing.T) {
			db := newDatabase(t, server)
			db.exec(tc.setup)
			db.record("t").wantError(tc.want)
			db.exec("UPDATE t SET id = id")
			if db.slot("true") != "" {
				t.Error("a slot was left behind")
			}
		})
	}

	t.Run("row filters and schemas", func(t *testing.T) {
		db := newDatabase(t, server)
		if db.olderThan(15) {
			t.Skip("needs version 15")
		}
		db.exec(partitioned + "CREATE SCHEMA other; ALTER TABLE t SET SCHEMA other;" + publish + "t0 WHERE (id > 0)")
		db.record("t").wantError("row filter")
		db.exec("ALTER PUBLICATION tiercache SET TABLES IN SCHEMA other")
		db.record("items").wantError("lacks table")
		r := db.follow("t0")
		db.exec("INSERT INTO other.t VALUES (1)")
		r.want("insert public.t0 id=1")
	})

	t.Run("another's slot", func(t *testing.T) {
		db := newDatabase(t, server)
		db.exec("SELECT pg_create_physical_replication_slot('" + db.name + "')")
		db.record("items").wantError("choose another Slot")
	})

	t.Run("privileges", func(t *testing.T) {
		db := newDatabase(t, server)
		db.exec("CREATE ROLE follower LOGIN PASSWORD 'hunter2'")
		if text := db.as("follower", "hunter3").record("items").wantError("authentication"); strings.Contains(text, "hunter") {
			t.Errorf("the password is in %q", text)
		}
		user := db.as("follower", "hunter2")
		user.record("items").wantError(`ALTER ROLE "follower" REPLICATION`)
		db.exec("ALTER ROLE follower REPLICATION")
		user.record("items").wantError(`CREATE PUBLICATION "tiercache" FOR TABLE "public"."items"`)
		db.exec(publish + "items")
		r := user.follow("items")
		db.exec("INSERT INTO items VALUES (1, 1)")
		r.want("insert public.items id=1 n=1")
	})

	t.Run("replaced table", func(t *testing.T) {
		db := newDatabase(t, server)
		r := db.follow("items")
		db.exec("DROP TABLE items; CREATE TABLE items (id int PRIMARY KEY)")
		r.wantError("lacks table public.items")
		db.exec("ALTER PUBLICATION tiercache ADD TABLE items")
		db.record("items").wantUnknown("items", "its place in publication")
	})
}
