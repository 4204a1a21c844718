package mysql

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	wire "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

type tableName struct{ schema, table string }

func (n tableName) String() string { return n.schema + "." + n.table }

func (n tableName) MarshalText() ([]byte, error) { return []byte(n.String()), nil }

func (n *tableName) UnmarshalText(text []byte) error {
	n.schema, n.table, _ = strings.Cut(string(text), ".")
	return nil
}

func (n tableName) quoted() string {
	escape := strings.NewReplacer("`", "``").Replace
	return "`" + escape(n.schema) + "`.`" + escape(n.table) + "`"
}

func (n tableName) isSystem() bool {
	return slices.Contains([]string{"mysql", "sys", "information_schema", "performance_schema"}, n.schema)
}

// A table is a definition, which by default the log does not carry.
type table struct {
	columns []column // none if the table does not exist
	hidden  bool     // the log has further columns of the server's own
	keys    []foreignKey
	digest  string
}

// A catalog is the tables that matter, and those whose changes cascade to them.
type catalog map[tableName]*table

// catalog reads the present definitions of the wanted tables, and of others by name.
func (s *server) catalog(wants func(tableName) bool, others ...tableName) (catalog, error) {
	rows, err := s.query("SELECT table_schema, table_name, table_type FROM information_schema.tables")
	if err != nil {
		return nil, err
	}
	queue := slices.Clone(others)
	for _, row := range rows {
		if name := (tableName{row[0], row[1]}); wants(name) {
			if row[2] == "VIEW" {
				return nil, permanent("%s is a view, which the log does not show: name the tables behind it", name)
			}
			queue = append(queue, name)
		}
	}
	c := catalog{}
	for ; len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		if c[name] != nil {
			continue
		}
		if c[name], err = s.describe(name); err != nil {
			return nil, needing("SELECT on "+name.String()+", unless the rules name their database, as in shop.items", err)
		}
		for _, key := range c[name].keys {
			queue = append(queue, key.parent)
		}
	}
	return c, nil
}

// System versioning, long unique keys and functional indexes add hidden columns.
var hiddenColumns = regexp.MustCompile(`WITH SYSTEM VERSIONING|USING HASH|KEY .*[(,]\(`)

func (s *server) describe(name tableName) (*table, error) {
	// MariaDB hides foreign keys in information_schema from a user who can only SELECT.
	created, err := s.query("SHOW CREATE TABLE " + name.quoted())
	switch {
	case hasCode(err, wire.ER_NO_SUCH_TABLE, wire.ER_BAD_DB_ERROR):
		return &table{}, nil
	case err != nil:
		return nil, err
	}
	rows, err := s.query(`SELECT column_name, data_type, column_type, character_set_name, character_octet_length
		FROM information_schema.columns WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position`,
		name.schema, name.table)
	if err != nil {
		return nil, err
	}
	t := &table{hidden: hiddenColumns.MatchString(created[0][1]), keys: parseForeignKeys(name, created[0][1])}
	for _, row := range rows {
		size, _ := strconv.Atoi(row[4]) // Only strings have one.
		t.columns = append(t.columns, newColumn(row[0], row[1], row[2], row[3], size))
	}
	t.digest = fmt.Sprintf("%016x", xxhash.Sum64(fmt.Appendf(nil, "%q %v", rows, t.keys)))
	return t, nil
}

// fits reports whether the log's description of a table agrees with t. It
// guards against an ALTER TABLE that was kept out of the log.
func (t *table) fits(logged *replication.TableMapEvent) bool {
	if t == nil || len(t.columns) == 0 {
		return false
	}
	if extra := len(logged.ColumnType) - len(t.columns); extra < 0 || extra > 0 && !t.hidden {
		return false
	}
	names := logged.ColumnNameString()
	for i, c := range t.columns {
		if !c.fits(logged.ColumnType[i]) || i < len(names) && names[i] != c.name {
			return false
		}
	}
	return true
}
