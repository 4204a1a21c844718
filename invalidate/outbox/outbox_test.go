package outbox_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/mysqltest"
	"github.com/tiercache/tiercache/internal/pgtest"
	"github.com/tiercache/tiercache/internal/redistest"
	"github.com/tiercache/tiercache/invalidate/outbox"
	"github.com/tiercache/tiercache/tiered"
)

const patience = 20 * time.Second

var quiet = slog.New(slog.DiscardHandler)

func TestPostgreSQL(t *testing.T) {
	url := pgtest.Start(t, "default_transaction_isolation=serializable").URL()
	db := check(sql.Open("pgx", url))
	testDatabase(t, db, outbox.PostgreSQL, "public")

	t.Run("pgx", func(t *testing.T) {
		f := newFixture(t, db, outbox.PostgreSQL, "native")
		conn := check(pgx.Connect(t.Context(), url))
		defer conn.Close(t.Context())
		must(t, pgx.BeginFunc(t.Context(), conn, func(tx pgx.Tx) error {
			return outbox.AddPgx(t.Context(), f.box, tx, f.stored("\xff\x00"))
		}))
		f.wantDrained(1)
		f.wantStored(0)
	})
}

func TestMySQL(t *testing.T) {
	db := check(sql.Open("mysql", mysqltest.Start(t).DSN()))
	var schema string
	must(t, db.QueryRow("SELECT DATABASE()").Scan(&schema))
	testDatabase(t, db, outbox.MySQL, schema)
}

func TestSQLite(t *testing.T) {
	dsn := filepath.Join(t.TempDir(), "db") + "?_pragma=busy_timeout(20000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)"
	testDatabase(t, check(sql.Open("sqlite", dsn)), outbox.SQLite, "main")
}

func testDatabase(t *testing.T, db *sql.DB, dialect outbox.Dialect, schema string) {
	t.Cleanup(func() { db.Close() })
	for name, test := range map[string]func(*fixture){
		"select":       testCommitAndRollback, // as the table's name, it needs its quotes
		"any_bytes":    testAnyBytes,
		"backlog":      testBacklog,
		"out_of_order": testOutOfOrder,
		"redis_down":   testRedisDown,
		"unreadable":   testUnreadable,
		"many_relays":  testManyRelays,
		"late_table":   testLateTable,
	} {
		table := name
		if name == "out_of_order" {
			table = schema + "." + name
		}
		t.Run(name, func(t *testing.T) { test(newFixture(t, db, dialect, table)) })
	}
}

func testCommitAndRollback(f *fixture) {
	must(f.T, f.begin(f.stored("rolled back")).Rollback())
	f.commit()
	f.wantDrained(0)
	f.wantStored(1)

	loads := 0
	cache := check(tiered.New(f.client, tiered.Config[string, int]{
		Name: "live", TTL: time.Hour,
		Load: func(context.Context, string) (int, error) { loads++; return loads, nil },
		Tags: func(string, int) []string { return []string{"tag"} },
	}))
	check(cache.Get(f.Context(), "k"))
	for i, ref := range []tiered.Ref{cache.Ref("k"), tiered.Tag("tag"), tiered.All("live"), {AllTags: true}} {
		f.commit(ref)
		f.wantDrained(1)
		if got := check(cache.Get(f.Context(), "k")); got != i+2 {
			f.Errorf("after %+v, the value is %d, want %d", ref, got, i+2)
		}
	}
}

func testAnyBytes(f *fixture) {
	f.commit(f.stored("", "\x00", "\xff\xfe", `a\:b'"`, "é\n ", strings.Repeat("k", tiered.MaxKeySize)))
	f.wantDrained(1)
	f.wantStored(0)
}

func testBacklog(f *fixture) {
	const rows = 1100 // several batches
	tx := f.begin()
	for i := range rows {
		must(f.T, f.box.Add(f.Context(), tx, f.stored(fmt.Sprint(i))))
	}
	must(f.T, tx.Commit())
	if open := f.begin(f.stored("uncommitted")); f.dialect == outbox.SQLite { // it has one writer at a time
		must(f.T, open.Rollback())
	}
	f.wantDrained(rows)
	f.wantStored(1)
}

func testOutOfOrder(f *fixture) {
	if f.dialect == outbox.SQLite {
		f.Skip("SQLite has one writer at a time")
	}
	for range 20 { // most of a small table, which tempts the planner to scan it
		f.commit(f.stored("before"))
	}
	slow := f.begin(f.stored("slow"))
	f.commit(f.stored("fast"))
	f.wantDrained(21)
	f.commit(f.stored("alone"))
	f.wantDrained(1)
	f.wantStored(1)

	must(f.T, slow.Commit())
	f.wantDrained(1)
	f.wantStored(0)
}

func testRedisDown(f *fixture) {
	f.commit(f.stored("first"))
	proxy := redistest.NewProxy(f.T, f.redis.Addr())
	cutOff := newClient(f.T, proxy.Addr())
	proxy.Refuse()
	f.relay(cutOff)
	f.await("the invalidation to be deferred", func() bool { return cutOff.Stats().Deferred > 0 })
	if n := f.pending(); n != 1 {
		f.Fatalf("%d rows are left while Redis is down, want 1", n)
	}

	// The waiting relay holds up neither the application nor another relay. Its
	// row's id is not given to the next, which it would remove unread.
	f.wantDrained(1)
	f.commit(f.stored("second"))
	proxy.Heal()
	f.await("the table to be empty", func() bool { return f.pending() == 0 })
	f.wantStored(0)
}

func testUnreadable(f *fixture) {
	const bad = 600 // more than a batch
	check(f.db.Exec("INSERT INTO unreadable (refs) VALUES ('9')" + strings.Repeat(", ('')", bad-1)))
	f.commit(f.stored("k"))

	n, err := f.box.Drain(f.Context(), f.db, f.client)
	if n != 1 || !errors.Is(err, outbox.ErrUnreadable) || !strings.Contains(err.Error(), "600 in all; the first has id 1: its format is version 57") {
		f.Errorf("Drain returned %d, %v", n, err)
	}
	if n := f.pending(); n != bad {
		f.Errorf("%d rows are kept, want %d", n, bad)
	}
	f.wantStored(0)
}

func testManyRelays(f *fixture) {
	for range 3 {
		f.relay(newClient(f.T, f.redis.Addr()))
	}
	var writers sync.WaitGroup
	for w := range 4 {
		writers.Go(func() {
			for i := range 50 {
				if err := f.begin(f.stored(fmt.Sprint(w, "-", i))).Commit(); err != nil {
					f.Error(err)
				}
			}
		})
	}
	writers.Wait()
	f.await("the table to be empty", func() bool { return f.pending() == 0 })
	f.wantStored(0)
}

func testLateTable(f *fixture) {
	check(f.db.Exec("DROP TABLE late_table"))
	f.relay(f.client)
	f.await("an error in the log", func() bool { return strings.Contains(f.log(), "cannot be emptied") })
	check(f.db.Exec(f.box.Schema()))
	f.commit(f.stored("k"))
	f.await("the recovery in the log", func() bool { return strings.Contains(f.log(), "in order again") })
	f.await("the table to be empty", func() bool { return f.pending() == 0 })
	f.wantStored(0)
}

func TestRefusals(t *testing.T) {
	configs := []outbox.Config{{}, {Dialect: 9}, {Dialect: outbox.SQLite, Interval: -1}}
	for _, table := range []string{"a b", `a"b`, "a`b", "a;b", "a.b.c", ".a", "a\n", strings.Repeat("a", 64)} {
		configs = append(configs, outbox.Config{Dialect: outbox.MySQL, Table: table})
	}
	for _, cfg := range configs {
		if _, err := outbox.New(cfg); err == nil {
			t.Errorf("New accepted %+v", cfg)
		}
	}
	box := check(outbox.New(outbox.Config{Dialect: outbox.SQLite}))
	if err := box.Add(t.Context(), (*sql.Tx)(nil), tiered.Tag("good"), tiered.All("a:b")); err == nil {
		t.Error("Add accepted a malformed Ref")
	}
}

func TestDocumentedSchemas(t *testing.T) {
	doc := string(check(os.ReadFile("../../docs/outbox.md")))
	for _, dialect := range []outbox.Dialect{outbox.PostgreSQL, outbox.MySQL, outbox.SQLite} {
		if schema := check(outbox.New(outbox.Config{Dialect: dialect})).Schema(); !strings.Contains(doc, schema) {
			t.Errorf("docs/outbox.md lacks\n%s", schema)
		}
	}
}

func TestLinksNoDriver(t *testing.T) {
	for dep := range strings.Lines(string(check(exec.Command("go", "list", "-deps").Output()))) {
		if strings.Contains(dep, "pgx") || strings.Contains(dep, "mysql") || strings.Contains(dep, "sqlite") {
			t.Errorf("the package links %s", dep)
		}
	}
}

// A fixture is a new table and a new Redis.
type fixture struct {
	*testing.T
	db      *sql.DB
	dialect outbox.Dialect
	box     *outbox.Outbox
	redis   *redistest.Server
	client  *tiered.Client
	logFile *os.File
}

func newFixture(t *testing.T, db *sql.DB, dialect outbox.Dialect, table string) *fixture {
	f := &fixture{T: t, db: db, dialect: dialect, redis: redistest.Start(t)}
	f.logFile = check(os.Create(filepath.Join(t.TempDir(), "log")))
	t.Cleanup(func() { f.logFile.Close() })
	f.box = check(outbox.New(outbox.Config{
		Dialect: dialect, Table: table, Interval: 5 * time.Millisecond,
		Logger: slog.New(slog.NewTextHandler(f.logFile, nil)),
	}))
	f.client = newClient(t, f.redis.Addr())
	check(db.Exec(f.box.Schema()))
	return f
}

func newClient(t *testing.T, addr string) *tiered.Client {
	rdb := redis.NewClient(&redis.Options{Addr: addr})
	t.Cleanup(func() { rdb.Close() })
	client := check(tiered.NewClient(rdb, tiered.ClientConfig{RedisTimeout: 2 * time.Second, Logger: quiet}))
	t.Cleanup(func() { client.Close() })
	return client
}

func (f *fixture) log() string    { return string(check(os.ReadFile(f.logFile.Name()))) }
func (f *fixture) pending() int64 { return check(f.box.Pending(f.Context(), f.db)) }

// stored puts keys in Redis, and returns their Ref.
func (f *fixture) stored(keys ...string) tiered.Ref {
	for _, key := range keys {
		check(f.redis.Client().Set(f.Context(), "tc:item:"+key, "old", 0).Result())
	}
	return tiered.Ref{Cache: "item", Keys: keys}
}

func (f *fixture) begin(refs ...tiered.Ref) *sql.Tx {
	tx := check(f.db.BeginTx(f.Context(), nil))
	if err := f.box.Add(f.Context(), tx, refs...); err != nil {
		f.Error(err)
	}
	return tx
}

func (f *fixture) commit(refs ...tiered.Ref) { must(f.T, f.begin(refs...).Commit()) }

func (f *fixture) relay(client *tiered.Client) {
	done := make(chan error)
	go func() { done <- f.box.Relay(f.Context(), f.db, client) }()
	f.Cleanup(func() {
		if err := <-done; !errors.Is(err, context.Canceled) {
			f.Errorf("Relay returned %v", err)
		}
	})
}

func (f *fixture) wantDrained(want int) {
	f.Helper()
	ctx, cancel := context.WithTimeout(f.Context(), patience)
	defer cancel()
	if n, err := f.box.Drain(ctx, f.db, f.client); n != want || err != nil {
		f.Fatalf("Drain returned %d, %v; want %d", n, err, want)
	}
	if n := f.pending(); n != 0 {
		f.Fatalf("Drain left %d rows", n)
	}
}

func (f *fixture) wantStored(want int) {
	f.Helper()
	if keys := check(f.redis.Client().Keys(f.Context(), "tc:item:*").Result()); len(keys) != want {
		f.Fatalf("Redis has %q, want %d keys", keys, want)
	}
}

func (f *fixture) await(what string, done func() bool) {
	f.Helper()
	for start := time.Now(); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > patience {
			f.Fatalf("gave up waiting for %s; the log has:\n%s", what, f.log())
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
