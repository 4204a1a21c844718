package mysql_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/tiercache/tiercache/internal/mysqltest"
)

const checkpointKey = "tc::binlog"

func (r *recorder) checkpoint() string { return r.redis.Get(r.t.Context(), checkpointKey).Val() }

func (r *recorder) editCheckpoint(field string, value any) {
	var fields map[string]any
	check(r.t, json.Unmarshal([]byte(r.checkpoint()), &fields))
	fields[field] = value
	data, err := json.Marshal(fields)
	check(r.t, err)
	check(r.t, r.redis.Set(r.t.Context(), checkpointKey, data, 0).Err())
}

func TestPosition(t *testing.T) {
	t.Parallel()
	db := open(t, mysqltest.Start(t, "--rpl-semi-sync-master-wait-point=AFTER_SYNC", "--rpl-semi-sync-master-timeout=300"))
	db.exec(t, plainItems)

	for reason, lose := range map[string]func(*recorder){
		"another version": func(r *recorder) { r.editCheckpoint("version", 2) },
		"of server":       func(r *recorder) { r.editCheckpoint("server", "another") },
		"damaged":         func(r *recorder) { r.redis.Set(r.t.Context(), checkpointKey, "{", 0) },
		"purged": func(r *recorder) {
			await(r.t, "the purge", func() bool {
				db.exec(r.t, "FLUSH BINARY LOGS; PURGE BINARY LOGS BEFORE NOW() + INTERVAL 1 DAY")
				var oldest, size string
				check(r.t, db.QueryRow("SHOW BINARY LOGS").Scan(&oldest, &size))
				return !strings.Contains(r.checkpoint(), oldest)
			})
		},
		"reset": func(r *recorder) {
			r.editCheckpoint("file", "binlog.000001")
			r.editCheckpoint("offset", 4) // a boundary in any log
			r.editCheckpoint("created", 1)
			db.exec(r.t, "RESET MASTER")
		},
	} {
		t.Run(reason, func(t *testing.T) {
			r := follow(t, db)
			r.stop()
			lose(r)

			// A follower that stops before its Unknown is taken leaves it to the next.
			before := r.checkpoint()
			r.start()
			time.Sleep(200 * time.Millisecond)
			r.stop()
			if after := r.checkpoint(); after != before {
				t.Fatalf("the checkpoint went from %s to %s with nothing delivered", before, after)
			}
			r.start()
			r.wantLoss(reason)
			r.expect("INSERT INTO items VALUES (1, 1); DELETE FROM items", "+id=1 n=1", "-id=1 n=1")
		})
	}

	t.Run("waits for the commit", func(t *testing.T) {
		r := follow(t, db)
		// With no replica to answer, the commit stalls after it is logged.
		db.exec(t, "SET GLOBAL rpl_semi_sync_master_enabled = ON")
		defer db.exec(t, "SET GLOBAL rpl_semi_sync_master_enabled = OFF; DELETE FROM items")
		inserted := make(chan error, 1)
		go func() {
			_, err := db.Exec("INSERT INTO items VALUES (1, 1)")
			inserted <- err
		}()
		r.next()
		var n int
		if err := db.QueryRow("SELECT n FROM items").Scan(&n); err != nil {
			t.Errorf("the row was delivered before it could be read: %v", err)
		}
		check(t, <-inserted)
	})

	t.Run("stays before a half-delivered transaction", func(t *testing.T) {
		const rows = 20000
		r := follow(t, db)
		db.exec(t, "INSERT INTO items SELECT seq, 0 FROM seq_1_to_20000")
		for range 3 {
			if n := len(r.next()); n > 2048 {
				t.Fatalf("a batch has %d changes", n)
			}
		}
		r.stop()
		r.start()
		if n := len(r.drain()); n != rows {
			t.Fatalf("%d rows were delivered again, want %d", n, rows)
		}
	})

	t.Run("survives a cut while Deliver waits", func(t *testing.T) {
		db.exec(t, "REPLACE INTO items VALUES (1, 0), (2, 0)")
		r := follow(t, db)
		db.exec(t, "DELETE FROM items WHERE id = 1; KILL USER follower")
		db.exec(t, "DELETE FROM items WHERE id = 2")
		if got := strings.Join(r.drain(), ","); !strings.HasSuffix(got, "-id=1 n=0,-id=2 n=0") {
			t.Fatalf("got %s", got)
		}
	})
}

func wantRefusal(t *testing.T, db database, url, want string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	db.url = url
	err := newRecorder(t, db).run(ctx)
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), password) {
		t.Errorf("got %v, want an error that has %q and no password", err, want)
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	db := open(t, mysqltest.Start(t, "--skip-log-bin"))
	wantRefusal(t, db, db.url, "log_bin")

	db = open(t, mysqltest.Start(t, "--binlog-ignore-db=test", "--skip-ssl"))
	wantRefusal(t, db, db.url, "binlog_ignore_db")
	wantRefusal(t, db, db.url+"?tls=true", "ssl_cert")
	wantRefusal(t, db, strings.Replace(db.url, password, password+"x", 1), "password")
	wantRefusal(t, db, db.user(t, "a", "REPLICATION SLAVE, SELECT"), "REPLICATION CLIENT")
	wantRefusal(t, db, db.user(t, "b", "REPLICATION SLAVE, REPLICATION CLIENT"), "SELECT on test.items")
	db.exec(t, "DROP TABLE marks")
	wantRefusal(t, db, db.user(t, "c", "REPLICATION CLIENT, SELECT"), "REPLICATION SLAVE")
	db.exec(t, "CREATE VIEW items AS SELECT 1")
	wantRefusal(t, db, db.url, "is a view")
	db.exec(t, "SET GLOBAL binlog_format = MIXED")
	wantRefusal(t, db, db.url, "binlog_format is MIXED")
}

func TestBadURLs(t *testing.T) {
	for _, url := range []string{
		"",
		"postgres://u:s3cr3t@127.0.0.1/db",
		"u:s3cr3t@tcp(127.0.0.1)/db",
		"mysql://u:s3cr3t%@127.0.0.1/db",
		"mysql://u:s3cr3t/x@127.0.0.1/db",
		"mysql://u@127.0.0.1/db?password=s3cr3t",
		"mysql://u:s3cr3t@127.0.0.1/db?tls=perhaps",
	} {
		wantRefusal(t, database{}, url, "URL")
	}
}
