package outbox

import (
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// A Dialect is a kind of database.
type Dialect int

// The dialects.
const (
	PostgreSQL Dialect = iota + 1
	MySQL              // and MariaDB
	SQLite
)

// An id must never be used twice: a slow relay would remove the second row
// without having read it. In SQLite, that takes AUTOINCREMENT.
const (
	postgresTable = `(
  id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  created_at timestamptz NOT NULL DEFAULT now(),
  refs       bytea NOT NULL
)`
	mysqlTable = `(
  id         BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
  created_at DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP,
  refs       MEDIUMBLOB NOT NULL
) ENGINE = InnoDB`
	sqliteTable = `(
  id         INTEGER PRIMARY KEY AUTOINCREMENT,
  created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP,
  refs       BLOB NOT NULL
)`
)

var tableName = regexp.MustCompile(`^(\w{1,63}\.)?\w{1,63}$`)

// statements are the SQL for one table.
type statements struct {
	create, insert, count, lastID string
	// read selects a batch of the rows after one id, up to another.
	read string
	// remove deletes the rows whose ids are listed, with commas between.
	remove func(ids string) (query string, args []any)
	// isolation is that of the relay, whatever the server's default. A lower one
	// would show it uncommitted rows. A higher one would make inserts wait for its
	// gap locks in MySQL, and could abort them in PostgreSQL.
	isolation sql.IsolationLevel
}

func (d Dialect) statements(name string) (statements, error) {
	if !tableName.MatchString(name) {
		return statements{}, fmt.Errorf("the table's name is %.130q; use up to 63 letters, digits and underscores, "+
			"with or without a schema and a dot", name)
	}
	quoted := func(quote string) string { return quote + strings.Replace(name, ".", quote+"."+quote, 1) + quote }

	s := statements{isolation: sql.LevelReadCommitted}
	table, columns, first, second := quoted(`"`), "", "?", "?"
	switch d {
	case PostgreSQL:
		columns, first, second = postgresTable, "$1", "$2"
		s.remove = func(ids string) (string, []any) { // one text, since pgx prepares and keeps each
			return "DELETE FROM " + table + " WHERE id = ANY ($1::text::bigint[])", []any{"{" + ids + "}"}
		}
	case MySQL:
		table, columns = quoted("`"), mysqlTable
		s.remove = func(ids string) (string, []any) {
			// The join looks up each id. For "id IN (...)", even with FORCE INDEX,
			// MariaDB may scan, and so wait for every uncommitted row.
			list := "SELECT NULL AS delivered UNION ALL SELECT " + strings.ReplaceAll(ids, ",", " UNION ALL SELECT ")
			return "DELETE " + table + " FROM (" + list + ") AS `id list` STRAIGHT_JOIN " + table + " FORCE INDEX (PRIMARY) ON id = delivered", nil
		}
	case SQLite:
		columns, s.isolation = sqliteTable, sql.LevelDefault
		s.remove = func(ids string) (string, []any) {
			return "DELETE FROM " + table + " WHERE id IN (" + ids + ")", nil
		}
	default:
		return statements{}, errors.New("set Dialect to PostgreSQL, MySQL or SQLite")
	}
	s.create = "CREATE TABLE IF NOT EXISTS " + table + " " + columns
	s.insert = "INSERT INTO " + table + " (refs) VALUES (" + first + ")"
	s.count = "SELECT COUNT(*) FROM " + table
	s.lastID = "SELECT COALESCE(MAX(id), 0) FROM " + table
	s.read = fmt.Sprintf("SELECT id, refs FROM %s WHERE id > %s AND id <= %s ORDER BY id LIMIT %d", table, first, second, batchRows)
	return s, nil
}
