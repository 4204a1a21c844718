package mysql_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	driver "github.com/go-sql-driver/mysql"

	"github.com/tiercache/tiercache/internal/mysqltest"
)

const plainItems = "CREATE TABLE items (id INT PRIMARY KEY, n INT)"

// Each scenario starts with its tables created, and a follower running.
var scenarios = []struct {
	name, tables string
	run          func(*recorder)
}{
	{"rows", plainItems + "; CREATE TABLE parent (id INT)", func(r *recorder) {
		r.expect("INSERT INTO items VALUES (1, NULL), (2, 5)", "+id=1 n=NULL", "+id=2 n=5")
		r.expect("UPDATE items SET id = 3 WHERE id = 2", "-id=2 n=5 +id=3 n=5")
		r.expect("DELETE FROM items WHERE id = 1", "-id=1 n=NULL")
		r.expect("BEGIN; DELETE FROM items; ROLLBACK; INSERT INTO parent VALUES (1); TRUNCATE parent; ANALYZE TABLE items")
	}},
	{"integers", `CREATE TABLE items (a TINYINT UNSIGNED, b SMALLINT UNSIGNED, c MEDIUMINT UNSIGNED,
		d INT UNSIGNED, e BIGINT UNSIGNED, f BIGINT, g MEDIUMINT, h BIT(64), i DECIMAL(30,2) UNSIGNED, j YEAR)`, func(r *recorder) {
		r.expect("INSERT INTO items VALUES (255, 65535, 16777215, 4294967295, ~0, -9007199254740993, -1, ~0, 1.5, 2020)",
			"+a=255 b=65535 c=16777215 d=4294967295 e=18446744073709551615 f=-9007199254740993 g=-1 h=18446744073709551615 i=1.50 j=2020")
	}},
	{"strings", `CREATE TABLE items (a ENUM('x','it''s, unsigned'), b SET('p','q','r'), c VARCHAR(9) CHARSET latin1,
		d TEXT, e BINARY(3), f VARCHAR(9) CHARSET utf16, g DATE, h CHAR(36), i BINARY(16))`, func(r *recorder) {
		r.expect(`INSERT INTO items VALUES (2, 'r,p', 'é€', '日本', 'a', 'x', '2020-01-02',
			'123e4567-e89b-12d3-a456-426614174000', x'123e4567e89b12d3a456426614174000')`,
			"+a=it's, unsigned b=p,r c=é€ d=日本 e=a\x00\x00 g=2020-01-02 h=123e4567-e89b-12d3-a456-426614174000 "+
				"i=123e4567-e89b-12d3-a456-426614174000|123e4567e89b12d3a456426614174000")
	}},
	{"UUID in capitals", "CREATE TABLE items (id CHAR(36))", func(r *recorder) {
		const id = "123e4567-e89b-12d3-a456-426614174000"
		r.expect("INSERT INTO items VALUES (UPPER('"+id+"'))", fmt.Sprintf("+id=%s|%x", strings.ToUpper(id), id))
	}},
	{"minimal images", plainItems + "; INSERT INTO items VALUES (1, 1)", func(r *recorder) {
		r.expect("SET binlog_row_image = MINIMAL; UPDATE items SET n = 2; DELETE FROM items; SET binlog_row_image = FULL",
			"-id=1 +id=1 n=2", "-id=1")
	}},
	{"not transactional", plainItems + " ENGINE=MyISAM", func(r *recorder) {
		r.expect("INSERT INTO items VALUES (1, 1)", "+id=1 n=1")
	}},
	{"statements", plainItems, func(r *recorder) {
		r.expect("/* why */ TRUNCATE `test`.`items`", "?items")
		r.expect("ALTER TABLE items ADD a INT UNSIGNED FIRST", "?items")
		r.expect("INSERT INTO items VALUES (4294967295, 1, 2)", "+a=4294967295 id=1 n=2")
		r.expect("SET binlog_format = STATEMENT; UPDATE items SET n = 3; SET binlog_format = ROW", "?")
		r.expect("RENAME TABLE items TO parent", "?items")
		r.expect("RENAME TABLE parent TO items", "?items")
		r.expect("DROP TABLE items", "?items")
		r.expect(plainItems, "?items")
		r.expect("XA START 'x'; INSERT INTO items VALUES (1, 1); XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'", "+id=1 n=1", "?")
	}},
	{"unlogged ALTER", plainItems, func(r *recorder) {
		r.expect("SET sql_log_bin = 0; ALTER TABLE items ADD a INT FIRST; SET sql_log_bin = 1; INSERT INTO items VALUES (1, 2, 3)", "?items")
		r.expect("DELETE FROM items", "-a=1 id=2 n=3")
	}},
	{"replay across ALTER", plainItems, func(r *recorder) {
		r.stop()
		r.db.exec(r.t, "INSERT INTO items VALUES (1, 2); ALTER TABLE items MODIFY n INT FIRST; INSERT INTO items VALUES (3, 4)")
		r.start()
		r.expect("DO 0", "?items")
		r.expect("DELETE FROM items WHERE id = 1", "-id=1 n=2")
	}},
	{"cascades", `CREATE TABLE grandparent (ID INT PRIMARY KEY, note INT);
		CREATE TABLE parent (id INT PRIMARY KEY, g INT, FOREIGN KEY (g) REFERENCES grandparent (ID) ON DELETE CASCADE ON UPDATE CASCADE);
		CREATE TABLE items (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES parent (id) ON DELETE SET NULL ON UPDATE CASCADE);
		INSERT INTO grandparent VALUES (1, 1); INSERT INTO parent VALUES (1, 1); INSERT INTO items VALUES (1, 1)`, func(r *recorder) {
		r.expect("INSERT INTO grandparent VALUES (5, 5); UPDATE grandparent SET note = 2; UPDATE grandparent SET ID = 2 WHERE ID = 1")
		r.expect("UPDATE parent SET id = 2", "?items")
		r.expect("DELETE FROM grandparent", "?items")
	}},
	{"cascade within a table", `CREATE TABLE items (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES items (id) ON DELETE CASCADE);
		INSERT INTO items VALUES (1, NULL), (2, 1)`, func(r *recorder) {
		r.expect("DELETE FROM items WHERE id = 1", "?items", "-id=1 p=NULL")
	}},
	{"resume", plainItems, func(r *recorder) {
		r.expect("INSERT INTO items VALUES (1, 1)", "+id=1 n=1")
		r.stop()
		r.db.exec(r.t, "INSERT INTO items VALUES (2, 2); FLUSH BINARY LOGS; INSERT INTO items VALUES (3, 3)")
		r.start()
		r.expect("DO 0", "+id=2 n=2", "+id=3 n=3")
	}},
}

func runScenarios(t *testing.T, db database) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			db.exec(t, "DROP TABLE IF EXISTS items, parent, grandparent; "+s.tables)
			s.run(follow(t, db))
		})
	}
}

// TestOtherServer runs the scenarios on a scratch server, such as a MySQL, with
// an empty database "test" and a user who has every privilege.
func TestOtherServer(t *testing.T) {
	const env = "TIERCACHE_MYSQL_DSN"
	dsn := os.Getenv(env)
	if dsn == "" {
		t.Skip(env + " is not set")
	}
	config, err := driver.ParseDSN(dsn)
	check(t, err)
	db := connect(t, config.Addr, dsn)
	defer db.exec(t, "DROP USER follower; DROP TABLE IF EXISTS marks, items, parent, grandparent")
	runScenarios(t, db)
}

func TestChanges(t *testing.T) {
	t.Parallel()
	db := open(t, mysqltest.Start(t))
	t.Run("defaults", func(t *testing.T) { runScenarios(t, db) })

	db.exec(t, `SET GLOBAL binlog_row_metadata = FULL, GLOBAL binlog_checksum = NONE,
		GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10`)
	t.Run("full metadata, compressed", func(t *testing.T) { runScenarios(t, db) })

	t.Run("UUID and hidden columns", func(t *testing.T) {
		db.exec(t, "CREATE OR REPLACE TABLE items (id UUID PRIMARY KEY, url TEXT UNIQUE)")
		r := follow(t, db)
		for _, id := range []string{"123e4567-e89b-12d3-a456-426614174000", "018f3c2a-9b1d-7c3e-8a4f-0123456789ab", "f47ac10b-58cc-4372-a567-0e02b2c30000"} {
			r.expect("INSERT INTO items VALUES ('"+strings.ToUpper(id)+"', NULL)", "+id="+id+" url=NULL")
		}
	})
	t.Run("unreadable rows", func(t *testing.T) {
		db.exec(t, "CREATE OR REPLACE TABLE items (id INT, body TEXT COMPRESSED)")
		r := follow(t, db)
		db.exec(t, "INSERT INTO items VALUES (1, 'x')")
		if got := r.drain(); len(got) != 1 || got[0][0] != '?' {
			t.Errorf("got %q, want an Unknown", got)
		}
	})
}
