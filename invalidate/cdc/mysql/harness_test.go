package mysql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	driver "github.com/go-sql-driver/mysql"
	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/mysqltest"
	"github.com/tiercache/tiercache/invalidate/cdc"
	"github.com/tiercache/tiercache/invalidate/cdc/mysql"
)

// patience is long because it only ever delays a failure.
const patience = 40 * time.Second

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func await(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("timed out waiting for %s", what)
		}
	}
}

// A database is a server, with a URL for a user who has only the documented privileges.
type database struct {
	*sql.DB
	addr, url string
}

const password = "s3cr3t"

func open(tb testing.TB, s *mysqltest.Server) database { return connect(tb, s.Addr(), s.DSN()) }

func connect(tb testing.TB, addr, dsn string) database {
	config, err := driver.ParseDSN(dsn + "?multiStatements=true")
	check(tb, err)
	config.Logger = &driver.NopLogger{}
	connector, err := driver.NewConnector(config)
	check(tb, err)
	db := database{DB: sql.OpenDB(connector), addr: addr}
	tb.Cleanup(func() { db.Close() })
	db.url = db.user(tb, "follower", "REPLICATION SLAVE, REPLICATION CLIENT, SELECT")
	db.exec(tb, "CREATE TABLE marks (id INT AUTO_INCREMENT PRIMARY KEY)")
	return db
}

// user creates a user, and returns its URL.
func (db database) user(tb testing.TB, name, privileges string) string {
	db.exec(tb, fmt.Sprintf("CREATE USER %[1]s IDENTIFIED BY '%s'; GRANT %s ON *.* TO %[1]s", name, password, privileges))
	return fmt.Sprintf("mysql://%s:%s@%s/test", name, password, db.addr)
}

func (db database) exec(tb testing.TB, statements string) {
	tb.Helper()
	_, err := db.Exec(statements)
	check(tb, err)
}

// A recorder is a Sink for the table "items", and for "marks", whose rows tell a
// test that all before them has arrived.
type recorder struct {
	t       *testing.T
	db      database
	redis   *redis.Client
	batches chan []cdc.Change
	stop    func()
}

func newRecorder(t *testing.T, db database) *recorder {
	rdb := redis.NewClient(&redis.Options{Addr: miniredis.RunT(t).Addr()})
	t.Cleanup(func() { rdb.Close() })
	return &recorder{t: t, db: db, redis: rdb, batches: make(chan []cdc.Change)}
}

// follow returns a recorder that is past the Unknown of a first start.
func follow(t *testing.T, db database) *recorder {
	r := newRecorder(t, db)
	r.start()
	r.wantLoss("no checkpoint")
	return r
}

func (r *recorder) Tables() []string { return []string{"items", "marks"} }

func (r *recorder) Wants(schema, table string) bool {
	return schema == "test" && slices.Contains(r.Tables(), table)
}

func (r *recorder) Deliver(ctx context.Context, changes []cdc.Change) error {
	select {
	case r.batches <- slices.Clone(changes):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *recorder) run(ctx context.Context) error {
	source, err := mysql.New(mysql.Config{URL: r.db.url, Redis: r.redis, Logger: slog.New(slog.NewTextHandler(r.t.Output(), nil))})
	if err != nil {
		return err
	}
	return source.Run(ctx, r)
}

func (r *recorder) start() {
	ctx, cancel := context.WithCancel(r.t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := r.run(ctx); !errors.Is(err, context.Canceled) {
			r.t.Errorf("Run: %v", err)
		}
	}()
	r.stop = func() { cancel(); <-done }
	r.t.Cleanup(r.stop)
}

func (r *recorder) next() []cdc.Change {
	r.t.Helper()
	select {
	case batch := <-r.batches:
		return batch
	case <-time.After(patience):
		r.t.Fatal("nothing was delivered")
		return nil
	}
}

func (r *recorder) wantLoss(reason string) {
	r.t.Helper()
	if c := r.next()[0]; c.Op != cdc.Unknown || c.Table != "" || !strings.Contains(c.Reason, reason) {
		r.t.Fatalf("got %+v, want an Unknown for all tables because of %q", c, reason)
	}
}

// drain returns the changes so far, as text, without repeated Unknowns.
func (r *recorder) drain() []string {
	r.t.Helper()
	r.db.exec(r.t, "INSERT INTO marks VALUES ()")
	var lines []string
	for {
		for _, c := range r.next() {
			if c.Table == "marks" {
				return lines
			}
			if line := format(c); c.Op != cdc.Unknown || len(lines) == 0 || lines[len(lines)-1] != line {
				lines = append(lines, line)
			}
		}
	}
}

// expect runs statements, and checks all the changes since the last call.
func (r *recorder) expect(statements string, want ...string) {
	r.t.Helper()
	r.db.exec(r.t, statements)
	if got := r.drain(); !slices.Equal(got, want) {
		r.t.Fatalf("%s\n got %q\nwant %q", statements, got, want)
	}
}

func format(c cdc.Change) string {
	if c.Op == cdc.Unknown {
		return "?" + c.Table
	}
	var parts []string
	for i, row := range []cdc.Row{c.Before, c.After} {
		var fields []string
		for _, name := range slices.Sorted(maps.Keys(row)) {
			text := row[name].Text
			if row[name].Null {
				text = "NULL"
			}
			if alt := row[name].Alt; alt != "" {
				text += fmt.Sprintf("|%x", alt)
			}
			fields = append(fields, name+"="+text)
		}
		if row != nil {
			parts = append(parts, "-+"[i:i+1]+strings.Join(fields, " "))
		}
	}
	return strings.Join(parts, " ")
}
