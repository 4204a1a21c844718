package main

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/mysqltest"
	"github.com/tiercache/tiercache/internal/pgtest"
	"github.com/tiercache/tiercache/internal/redistest"
	"github.com/tiercache/tiercache/invalidate/outbox"
	"github.com/tiercache/tiercache/tiered"
)

const (
	rule   = "--map=items=item:{id}"
	insert = `{"op":"c","before":null,"after":{"id":9007199254740993},"source":{"table":"items"}}` + "\n"
	id     = "9007199254740993"
)

func TestFollowFile(t *testing.T) {
	s := newShell(t)
	file := filepath.Join(t.TempDir(), "changes.jsonl")
	must(os.WriteFile(file, []byte(insert), 0o600))
	removed := s.store(id)
	s.run(0, "follow", rule, file).want("followed 1 change")
	if !removed() {
		t.Error("the key is still there")
	}

	must(os.WriteFile(file, []byte(insert+"\x1b[2J\n"+insert), 0o600))
	s.run(exitFailed, "follow", rule, file, "--json").want(`{"changes":2}`, `"line":2`)

	proxy := redistest.NewProxy(t, s.redis.Addr())
	proxy.Refuse()
	p := s.start("follow", rule, file, "--redis", "redis://"+proxy.Addr(), "--timeout", "200ms")
	p.awaitOutput("Redis is down")
	p.terminate(exitFailed).want("before the end of the file")
}

func TestFollowStdin(t *testing.T) {
	s := newShell(t)
	removed := s.store(id)
	p := s.start("follow", rule, "-")
	check(p.stdin.WriteString(insert))
	p.await(removed)
	p.terminate(0)
}

func TestFollowStream(t *testing.T) {
	s := newShell(t)
	other := redistest.Start(t)
	for server, source := range map[*redistest.Server]string{s.redis: "", other: "redis://" + other.Addr()} {
		s.setenv(envSource, source)
		removed := s.store(id)
		p := s.start("follow", rule, "--stream", "changes", "--json")
		p.await(func() bool {
			must(server.Client().XAdd(t.Context(), &redis.XAddArgs{Stream: "changes", Values: []string{"value", insert}}).Err())
			return removed()
		})
		p.terminate(0)
	}
}

func TestPostgreSQL(t *testing.T) {
	t.Parallel()
	url := pgtest.Start(t).URL()
	testDatabase(t, url, check(sql.Open("pgx", url)), outbox.PostgreSQL)
}

func TestMySQL(t *testing.T) {
	t.Parallel()
	server := mysqltest.Start(t)
	testDatabase(t, server.URL(), check(sql.Open("mysql", server.DSN())), outbox.MySQL)
}

func testDatabase(t *testing.T, url string, db *sql.DB, dialect outbox.Dialect) {
	defer db.Close()
	s := newShell(t)
	s.testRelay(url, db, dialect)

	check(db.Exec("CREATE TABLE items (id int PRIMARY KEY, price int)"))
	check(db.Exec("INSERT INTO items VALUES (7, 0)"))
	s.setenv(envSource, url)
	removed := s.store("7")
	p := s.start("follow", rule)
	p.await(func() bool {
		check(db.Exec("UPDATE items SET price = price + 1"))
		return removed()
	})
	p.terminate(0)

	wrong := strings.Replace(url, "@", password+"@", 1)
	s.run(exitUnavailable, "relay", wrong)
	s.run(exitUnavailable, "follow", rule, wrong)
}

func TestSQLite(t *testing.T) {
	s := newShell(t)
	file := filepath.Join(t.TempDir(), "my shop.db")
	db := check(sql.Open("sqlite", file+"?_pragma=busy_timeout(20000)"))
	defer db.Close()
	s.testRelay("sqlite:"+file, db, outbox.SQLite)
}

func (s *shell) testRelay(url string, db *sql.DB, dialect outbox.Dialect) {
	box := check(outbox.New(outbox.Config{Dialect: dialect}))
	add := func(key string) (removed func() bool) {
		removed = s.store(key)
		must(box.Add(s.Context(), db, tiered.Ref{Cache: "item", Keys: []string{key}}))
		return removed
	}
	s.setenv(envDatabase, url)
	s.run(exitUnavailable, "relay")
	s.run(0, "relay", "--create", "--once").want("delivered 0 rows")

	add("1")
	proxy := redistest.NewProxy(s.T, s.redis.Addr())
	proxy.Refuse()
	s.run(exitUnavailable, "relay", "--once", "--redis", "redis://"+proxy.Addr(), "--timeout", "1s")
	s.run(0, "relay", "--once", "--json").want(`{"delivered":1}`)

	p := s.start("relay", "--json")
	p.awaitOutput("relaying")
	p.await(add("\xff"))
	p.terminate(0)

	check(db.Exec(fmt.Sprintf("INSERT INTO %s (refs) VALUES ('?')", outbox.DefaultTable)))
	s.run(exitFailed, "relay", "--once").want("unreadable rows are kept")
}
