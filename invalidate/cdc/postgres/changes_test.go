package postgres

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tiercache/tiercache/internal/pgtest"
	"github.com/tiercache/tiercache/invalidate/cdc"
)

func TestChanges(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, "max_replication_slots=20", "datestyle=German", "bytea_output=escape", "timezone=Asia/Tokyo")
	const (
		partitioned = `CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id);
			CREATE TABLE t0 PARTITION OF t FOR VALUES FROM (0) TO (10);`
		toasted = `CREATE TABLE t (id int PRIMARY KEY, n int, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
			INSERT INTO t VALUES (1, 1, repeat('x', 9000));`
	)
	for name, tc := range map[string]struct {
		setup        string
		writes, want []string
	}{
		"default identity": {
			"CREATE TABLE t (id int PRIMARY KEY, n int)",
			[]string{"INSERT INTO t VALUES (1, NULL)", "UPDATE t SET n = 5", "UPDATE t SET id = 2", "DELETE FROM t", "TRUNCATE items, t"},
			[]string{"insert public.t id=1 n=NULL", "update public.t id=1 > id=1 n=5", "update public.t id=1 > id=2 n=5",
				"delete public.t id=2", "unknown public.t"},
		},
		"full identity": {
			"CREATE TABLE t (id int, email text); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, NULL)",
			[]string{"UPDATE t SET email = 'a@b'", "DELETE FROM t"},
			[]string{"update public.t email=NULL id=1 > email=a@b id=1", "delete public.t email=a@b id=1"},
		},
		"index identity": {
			`CREATE TABLE t (a int NOT NULL, b int NOT NULL, n int); CREATE UNIQUE INDEX i ON t (a, b);
				ALTER TABLE t REPLICA IDENTITY USING INDEX i; INSERT INTO t VALUES (1, 2, 3)`,
			[]string{"UPDATE t SET b = 4"},
			[]string{"update public.t a=1 b=2 > a=1 b=4 n=3"},
		},
		"unchanged large value": {
			toasted,
			[]string{"UPDATE t SET n = 2", "ALTER TABLE t REPLICA IDENTITY FULL", "UPDATE t SET n = 3"},
			[]string{"update public.t id=1 > id=1 n=2", "update public.t body=(9000 bytes) id=1 n=2 > body=(9000 bytes) id=1 n=3"},
		},
		"values": {
			"CREATE TABLE t (a bigint PRIMARY KEY, b numeric(20), c uuid, d bool, e bytea, f date, g text, h timestamptz)",
			[]string{`INSERT INTO t VALUES (9007199254740993, 18446744073709551615, 'A0EEBC999C0B4EF8BB6D6BB9BD380A11',
				true, 'raw', '2020-02-03', 'Żółw', '2020-02-03 04:05:06Z')`},
			[]string{"insert public.t a=9007199254740993 b=18446744073709551615 c=a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11 " +
				"d=true e=raw f=2020-02-03 g=Żółw h=2020-02-03 04:05:06+00"},
		},
		"domains": {
			`CREATE DOMAIN flag AS bool; CREATE DOMAIN nested AS flag; CREATE DOMAIN raw AS bytea; CREATE DOMAIN code AS char(3);
				CREATE DOMAIN id AS bigint; CREATE DOMAIN token AS text; CREATE TYPE public.bool AS ENUM ('t');
				CREATE TABLE t (a nested, b raw, c code, d id, e token, f public.bool, PRIMARY KEY (a, b, c, d))`,
			[]string{"INSERT INTO t VALUES (true, 'raw', 'ab', 9007199254740993, 'A0EEBC999C0B4EF8BB6D6BB9BD380A11', 't')", "DELETE FROM t"},
			[]string{"insert public.t a=true b=raw c=ab |ab d=9007199254740993 " +
				"e=A0EEBC999C0B4EF8BB6D6BB9BD380A11|a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11 f=t",
				"delete public.t a=true b=raw c=ab |ab d=9007199254740993"},
		},
		"rollbacks, other tables and new columns": {
			"CREATE TABLE t (id int PRIMARY KEY); CREATE PUBLICATION tiercache FOR ALL TABLES",
			[]string{"BEGIN; INSERT INTO t VALUES (1); ROLLBACK", "INSERT INTO items VALUES (1)", "TRUNCATE items",
				"ALTER TABLE t ADD n int", "INSERT INTO t VALUES (2, 3)"},
			[]string{"insert public.t id=2 n=3"},
		},
		"every schema": {
			`CREATE SCHEMA "A b"; CREATE TABLE "A b".t (id int PRIMARY KEY); CREATE TABLE t (id int PRIMARY KEY)`,
			[]string{`INSERT INTO "A b".t VALUES (1)`, "INSERT INTO t VALUES (2)"},
			[]string{"insert A b.t id=1", "insert public.t id=2"},
		},
		"partitions": {
			partitioned,
			[]string{"INSERT INTO t VALUES (1)", "CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (10) TO (20)",
				"UPDATE t SET id = 11", "TRUNCATE t1", "TRUNCATE t", "INSERT INTO t0 VALUES (2)"},
			[]string{"insert public.t id=1", "delete public.t id=1", "insert public.t id=11",
				"unknown public.t", "unknown public.t", "insert public.t id=2"},
		},
		"partitions of partitions, with columns in another order": {
			`CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY RANGE (id); CREATE TABLE t0 PARTITION OF t FOR VALUES FROM (0) TO (10);
				CREATE TABLE rest PARTITION OF t DEFAULT PARTITION BY RANGE (id);
				CREATE TABLE leaf (n int, id int NOT NULL); ALTER TABLE rest ATTACH PARTITION leaf DEFAULT; INSERT INTO t VALUES (11, 1)`,
			[]string{"UPDATE t SET n = 2", "UPDATE leaf SET n = 3", "UPDATE t SET id = 1", "DELETE FROM t0", "TRUNCATE rest"},
			[]string{"update public.t id=11 > id=11 n=2", "update public.t id=11 > id=11 n=3",
				"delete public.t id=11", "insert public.t id=1 n=3", "delete public.t id=1", "unknown public.t"},
		},
		"dropped partition": {
			partitioned,
			[]string{"CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (10) TO (20); INSERT INTO t VALUES (11); DROP TABLE t1"},
			[]string{"unknown public.t"},
		},
		"inheritance": {
			"CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE child (PRIMARY KEY (id)) INHERITS (t)",
			[]string{"INSERT INTO child VALUES (1)"},
			[]string{"insert public.t id=1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			db := newDatabase(t, server)
			db.unwatched = true // or a TRUNCATE or a new partition could add an Unknown at any point
			db.exec(tc.setup)
			r := db.follow("t")
			db.exec(tc.writes...)
			r.want(tc.want...)
		})
	}

	t.Run("large transaction", func(t *testing.T) {
		db := newDatabase(t, server)
		r := db.follow("public.items")
		db.exec("INSERT INTO items SELECT generate_series(1, 20000)")
		for range 19999 {
			r.next()
		}
		r.want("insert public.items id=20000 n=NULL")
		if n := r.largest.Load(); n < 2 || n > batchChanges {
			t.Errorf("the largest batch had %d changes", n)
		}
	})
}

func TestUnreadableMessage(t *testing.T) {
	header := "w\x00\x00\x00\x01\x00\x00\x00\x02" + string(make([]byte, 16))
	for _, message := range []string{"?", "I\x00\x00\x00\x01N\x00\x09", "I\x00\x00\x00\x01N\x00\x00"} {
		err := newDecoder(nil, nil, nil).decode(t.Context(), []byte(header+message), newQueue())
		if err == nil || mendable(err) || !strings.Contains(err.Error(), "at 1/2") {
			t.Errorf("%q gave %v, want a fatal error with the position", message, err)
		}
	}
}

func TestSecondReadings(t *testing.T) {
	const id, digits = "61616161-6161-6161-6161-616161616161", "61616161616161616161616161616161"
	for _, tc := range []struct {
		typeOID uint32
		text    string
		want    cdc.Value
	}{
		{pgtype.BPCharOID, "ab  ", cdc.Value{Text: "ab  ", Alt: "ab"}},
		{pgtype.TextOID, "ab  ", cdc.Value{Text: "ab  "}},
		{pgtype.TextOID, id, cdc.Value{Text: id}},
		{pgtype.VarcharOID, digits, cdc.Value{Text: digits, Alt: id}},
		{pgtype.ByteaOID, `\x` + digits, cdc.Value{Text: strings.Repeat("a", 16), Alt: id}},
	} {
		if got := value(tc.typeOID, []byte(tc.text)); got != tc.want {
			t.Errorf("%q of type %d gave %+v, want %+v", tc.text, tc.typeOID, got, tc.want)
		}
	}
}
