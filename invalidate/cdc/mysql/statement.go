package mysql

import (
	"regexp"
	"slices"
	"strings"
)

// A statementKind is what a statement that was logged as text means to a reader.
type statementKind int

const (
	// opaque may change any row, if only through a view, a trigger or a function.
	opaque statementKind = iota
	harmless
	begins
	ends
	// creates may add a table, and changes none.
	creates
	// alters may change the tables that it names.
	alters
	// dropsSchema may change the tables of the databases that it names.
	dropsSchema
)

// classify needs only a statement's first words, and errs towards opaque.
func classify(tokens []string) statementKind {
	head := strings.ToUpper(strings.Join(tokens[:min(len(tokens), 4)], " ")) + " "
	starts := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(head, p+" ") })
	}
	switch {
	case starts("SET STATEMENT"):
		if i := slices.IndexFunc(tokens, func(t string) bool { return strings.EqualFold(t, "FOR") }); i >= 0 {
			return classify(tokens[i+1:])
		}
	case len(tokens) == 0, starts("SAVEPOINT", "ROLLBACK TO", "RELEASE", "XA END", "XA ROLLBACK",
		"GRANT", "REVOKE", "SET PASSWORD", "SET DEFAULT ROLE", "CREATE USER", "ALTER USER", "DROP USER",
		"FLUSH", "ANALYZE TABLE", "ANALYZE TABLES", "OPTIMIZE", "CREATE TEMPORARY", "DROP TEMPORARY"):
		return harmless
	case starts("BEGIN", "XA START"):
		return begins
	case starts("COMMIT", "ROLLBACK"):
		return ends
	case starts("DROP DATABASE", "DROP SCHEMA", "CREATE OR REPLACE DATABASE", "CREATE OR REPLACE SCHEMA"):
		return dropsSchema
	case starts("ALTER", "DROP", "RENAME", "TRUNCATE", "REPAIR", "CREATE OR REPLACE TABLE"):
		return alters
	case starts("CREATE"):
		return creates
	}
	return opaque
}

var token = regexp.MustCompile(`(?s)` +
	`/\*M?!\d*|/\*.*?\*/|(?:#|--[ \t])[^\n]*|--\r?\n|'(?:[^'\\]|\\.)*'|` + // skipped, but not what is in /*! */
	`(` + quotedName + `|"(?:[^"]|"")*"|[\w$\x{80}-\x{10FFFF}]+|\.)`)

// tokenize returns a statement's keywords, dots and unquoted identifiers.
func tokenize(statement string) []string {
	var tokens []string
	for _, m := range token.FindAllStringSubmatch(statement, -1) {
		switch t := m[1]; {
		case t == "":
		case t[0] == '`' || t[0] == '"':
			tokens = append(tokens, strings.ReplaceAll(t[1:len(t)-1], t[:1]+t[:1], t[:1]))
		default:
			tokens = append(tokens, t)
		}
	}
	return tokens
}

// words returns a list of column names, which ignore case, in lower case.
func words(list string) []string { return tokenize(strings.ToLower(list)) }

// namesIn returns every word or dotted pair, as if it named a table.
func namesIn(tokens []string, schema string) []tableName {
	var names []tableName
	for len(tokens) > 0 {
		if len(tokens) >= 3 && tokens[1] == "." {
			names, tokens = append(names, tableName{tokens[0], tokens[2]}), tokens[3:]
		} else {
			names, tokens = append(names, tableName{schema, tokens[0]}), tokens[1:]
		}
	}
	return names
}
