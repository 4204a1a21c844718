package postgres

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tiercache/tiercache/internal/pgtest"
	"github.com/tiercache/tiercache/invalidate/cdc"
)

// patience is long because it only ever delays a failure.
const patience = 30 * time.Second

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("waited %v for %s", patience, what)
		}
	}
}

// A database is a test's own, with a table items and a slot named like itself.
type database struct {
	testing.TB
	name, url string
	unwatched bool // Its followers look at the catalog only as they connect.
}

var databases atomic.Int32

func newDatabase(tb testing.TB, server *pgtest.Server) *database {
	db := &database{TB: tb, name: fmt.Sprint("db", databases.Add(1)), url: server.URL()}
	db.exec("CREATE DATABASE " + db.name)
	db.url = strings.Replace(db.url, "/postgres?", "/"+db.name+"?", 1)
	db.exec("CREATE TABLE items (id bigint PRIMARY KEY, n int)")
	return db
}

// as returns the database as another user sees it.
func (db database) as(user, password string) *database {
	u, err := url.Parse(db.url)
	must(db, err)
	u.User = url.UserPassword(user, password)
	db.url = u.String()
	return &db
}

// connect returns a new connection, which therefore works after a restart.
func (db *database) connect() *pgx.Conn {
	db.Helper()
	conn, err := pgx.Connect(db.Context(), db.url)
	must(db, err)
	return conn
}

// exec runs each of statements in a transaction of its own.
func (db *database) exec(statements ...string) {
	db.Helper()
	conn := db.connect()
	defer conn.Close(db.Context())
	for _, sql := range statements {
		_, err := conn.Exec(db.Context(), sql)
		must(db, err)
	}
}

func (db *database) text(expression string) (text string) {
	db.Helper()
	conn := db.connect()
	defer conn.Close(db.Context())
	must(db, conn.QueryRow(db.Context(), "SELECT coalesce(("+expression+")::text, '')").Scan(&text))
	return text
}

func (db *database) olderThan(version int) bool {
	db.Helper()
	return db.text(fmt.Sprint("current_setting('server_version_num')::int / 10000 < ", version)) == "true"
}

// slot evaluates an expression over the row of the database's slot, if any.
func (db *database) slot(expression string) string {
	db.Helper()
	return db.text("SELECT " + expression + " FROM pg_replication_slots WHERE slot_name = '" + db.name + "'")
}

func (db *database) awaitSlot(condition string) {
	db.Helper()
	eventually(db, "the slot to have "+condition, func() bool { return db.slot(condition) == "true" })
}

// awaitStreaming asks for more than an active slot, which one being created is too.
func (db *database) awaitStreaming() {
	db.Helper()
	db.awaitSlot("active_pid IN (SELECT pid FROM pg_stat_replication)")
}

// run runs a source until stop or cleanup. The result of Run is sent to ended.
func (db *database) run(sink cdc.Sink) (stop func(), ended <-chan error) {
	s, err := New(Config{URL: db.url, Slot: db.name, Logger: slog.New(slog.NewTextHandler(db.Output(), nil))})
	must(db, err)
	if db.unwatched {
		s.(*source).checkInterval = time.Hour
	} else if _, ok := db.TB.(*testing.T); ok {
		s.(*source).checkInterval = 300 * time.Millisecond
	}
	ctx, cancel := context.WithCancel(db.Context())
	result := make(chan error, 1)
	var wg sync.WaitGroup
	wg.Go(func() { result <- s.Run(ctx, sink) })
	stop = func() {
		cancel()
		wg.Wait()
	}
	db.Cleanup(stop)
	return stop, result
}

// A recorder is a sink whose Deliver waits until the test has taken each change.
type recorder struct {
	testing.TB
	tables  []string
	changes chan cdc.Change
	largest atomic.Int64 // the size of a batch
	stop    func()
	ended   <-chan error
}

func (db *database) record(tables ...string) *recorder {
	r := &recorder{TB: db.TB, tables: tables, changes: make(chan cdc.Change)}
	r.stop, r.ended = db.run(r)
	return r
}

// follow is like record, and returns once a new slot is streaming.
func (db *database) follow(tables ...string) *recorder {
	db.Helper()
	r := db.record(tables...)
	r.wantUnknown("", "did not exist")
	db.awaitStreaming()
	return r
}

func (r *recorder) Tables() []string { return r.tables }

func (r *recorder) Wants(schema, table string) bool {
	return slices.Contains(r.tables, table) || slices.Contains(r.tables, schema+"."+table)
}

func (r *recorder) Deliver(ctx context.Context, changes []cdc.Change) error {
	r.largest.Store(max(r.largest.Load(), int64(len(changes))))
	for _, c := range changes {
		select {
		case r.changes <- c:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (r *recorder) next() (c cdc.Change) {
	r.Helper()
	select {
	case c = <-r.changes:
	case err := <-r.ended:
		r.Fatalf("the source ended: %v", err)
	case <-time.After(patience):
		r.Fatal("no change came")
	}
	return c
}

// want checks the next changes, each written as by describe.
func (r *recorder) want(changes ...string) {
	r.Helper()
	for _, want := range changes {
		if got := describe(r.next()); got != want {
			r.Fatalf("got  %s\nwant %s", got, want)
		}
	}
}

func (r *recorder) wantUnknown(table, reason string) {
	r.Helper()
	if c := r.next(); c.Op != cdc.Unknown || c.Table != table || !strings.Contains(c.Reason, reason) {
		r.Fatalf("got %+v, want an Unknown for table %q because of %q", c, table, reason)
	}
}

// wantError checks that the source ends, with an error that contains text, and returns that.
func (r *recorder) wantError(text string) string {
	r.Helper()
	select {
	case err := <-r.ended:
		if err == nil || !strings.Contains(err.Error(), text) {
			r.Fatalf("got error %v, want one with %q", err, text)
		}
		return err.Error()
	case <-time.After(patience):
		r.Fatalf("the source did not end with %q", text)
		return ""
	}
}

// describe writes a change as "update public.items id=1 > id=1 n=NULL", and a
// value that has a second reading as "first|second".
func describe(c cdc.Change) string {
	ops := map[cdc.Op]string{cdc.Insert: "insert", cdc.Update: "update", cdc.Delete: "delete", cdc.Unknown: "unknown"}
	words := []string{ops[c.Op], c.Schema + "." + c.Table}
	for i, row := range []cdc.Row{c.Before, c.After} {
		if i == 1 && c.Op == cdc.Update {
			words = append(words, ">")
		}
		for _, column := range slices.Sorted(maps.Keys(row)) {
			text := row[column].Text
			switch {
			case row[column].Null:
				text = "NULL"
			case len(text) > 100:
				text = fmt.Sprintf("(%d bytes)", len(text))
			case row[column].Alt != "":
				text += "|" + row[column].Alt
			}
			words = append(words, column+"="+text)
		}
	}
	return strings.Join(words, " ")
}
