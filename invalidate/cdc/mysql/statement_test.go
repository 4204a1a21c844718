package mysql

import (
	"slices"
	"testing"
)

func TestClassify(t *testing.T) {
	for statement, want := range map[string]statementKind{
		"SAVEPOINT `a`":                          harmless,
		"ROLLBACK TO `a`":                        harmless,
		"ALTER USER u IDENTIFIED BY 'x'":         harmless,
		"# only a comment":                       harmless,
		"DROP /*!40005 TEMPORARY */ TABLE items": harmless,
		"ROLLBACK":                               ends,
		"XA START X'78',X'',1":                   begins,
		"XA COMMIT X'78',X'',1":                  opaque,
		"/* COMMIT */ update items set n = 1":    opaque,
		"SELECT `test`.`f`()":                    opaque,
		"SET STATEMENT a = 1 FOR DELETE FROM t":  opaque,
		"SET STATEMENT a = 1 FOR TRUNCATE t":     alters,
		"/*!40000 ALTER TABLE t DISABLE KEYS */": alters,
		"-- why\ncreate or replace table t":      alters,
		"CREATE TABLE t LIKE items":              creates,
		"DROP DATABASE shop":                     dropsSchema,
	} {
		if got := classify(tokenize(statement)); got != want {
			t.Errorf("%q is of kind %d, want %d", statement, got, want)
		}
	}
}

func TestNamesIn(t *testing.T) {
	got := namesIn(tokenize("`a``b` . \"c d\", 'it\\'s' /* x */ größe"), "shop")
	if want := []tableName{{"a`b", "c d"}, {"shop", "größe"}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
