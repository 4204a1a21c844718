package mysql

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The catalog describes the present, while the reader may be in the past. They
// are reconciled like this:
//
//   - A definition is trusted from a position where it is known to hold, until the
//     next statement that names the table.
//   - Otherwise the table gets an Unknown. That is delivered after the head of the
//     log was read, so it stands for all the table's rows up to there. They are
//     skipped, and the new definition holds from there on.

func (r *reader) wants(name tableName) bool {
	return !name.isSystem() && r.sink.Wants(name.schema, name.table)
}

// needs reports whether a table's rows at the present position must be read.
func (r *reader) needs(name tableName) bool {
	return (r.catalog[name] != nil || r.wants(name)) && r.covered[name].before(r.at)
}

// statement handles what was logged as text. No reason quotes that text, which
// may hold secrets.
func (r *reader) statement(ctx context.Context, schema, text string) error {
	if text == "BEGIN" { // MySQL logs one for every transaction.
		r.inTransaction = true
		return nil
	}
	tokens := tokenize(text)
	kind := classify(tokens)
	switch {
	case kind == harmless:
	case kind == begins || kind == ends:
		r.inTransaction = kind == begins
	case kind == opaque && strings.EqualFold(tokens[0], "XA"):
		r.unknown(everything, fmt.Sprintf("XA COMMIT at %s took effect after its rows were logged", r.at))
	case kind == opaque:
		r.unknown(everything, fmt.Sprintf("a statement at %s was logged as text; see binlog_format", r.at))
	default:
		suspects := map[tableName]string{}
		for _, name := range r.targets(kind, namesIn(tokens, schema)) {
			suspects[name] = fmt.Sprintf("%s at %s names %s", strings.ToUpper(tokens[0]), r.at, name)
		}
		// MySQL logs a definition before information_schema shows it.
		if err := r.server.awaitVisible(ctx, r.at); err != nil {
			return err
		}
		return r.loadCatalog(r.digests(), suspects)
	}
	return nil
}

// targets returns the tables that a statement with these names in it may change.
func (r *reader) targets(kind statementKind, names []tableName) []tableName {
	var targets []tableName
	for _, name := range names {
		if kind == alters && r.wants(name) {
			targets = append(targets, name)
		}
		for known := range r.catalog {
			// Case is ignored, as it is under lower_case_table_names.
			if kind == alters && strings.EqualFold(known.String(), name.String()) ||
				kind == dropsSchema && strings.EqualFold(known.schema, name.table) {
				targets = append(targets, known)
			}
		}
	}
	return targets
}

// loadCatalog reads the definitions anew. It covers with an Unknown the suspects,
// for the reasons given, and the tables that are not as in known.
func (r *reader) loadCatalog(known, suspects map[tableName]string, others ...tableName) (err error) {
	if r.catalog, err = r.server.catalog(r.wants, others...); err != nil {
		return err
	}
	head, err := r.server.head()
	if err != nil {
		return err
	}
	reasons, present := map[tableName]string{}, r.digests()
	for _, name := range slices.Concat(slices.Collect(maps.Keys(known)), slices.Collect(maps.Keys(present))) {
		if known[name] != present[name] {
			reasons[name] = fmt.Sprintf("the definition of %s is new or has changed since %s", name, r.at)
		}
	}
	maps.Copy(reasons, suspects)
	for name, reason := range reasons {
		r.covered[name] = head
		r.doubt(name, reason)
	}
	return nil
}

// doubt adds an Unknown for a table, and for all that its changes can cascade to.
func (r *reader) doubt(name tableName, reason string) {
	r.unknown(name, reason)
	for _, child := range r.catalog.cascade(name, anyEffect) {
		r.unknown(child, reason)
	}
}

func (r *reader) digests() map[tableName]string {
	digests := make(map[tableName]string, len(r.catalog))
	for name, t := range r.catalog {
		digests[name] = t.digest
	}
	return digests
}

// certainDigests returns the digests of the definitions that hold at the boundary.
func (r *reader) certainDigests() map[tableName]string {
	digests := r.digests()
	maps.DeleteFunc(digests, func(name tableName, _ string) bool { return r.boundary.before(r.covered[name]) })
	return digests
}

// checkTables reports at the start the tables whose changes would not arrive.
func (r *reader) checkTables(database string) error {
	status, err := r.server.status()
	if err != nil {
		return err
	}
	found := map[string]bool{}
	for name := range r.catalog {
		if err := status.check(name); err != nil {
			return err
		}
		found[strings.ToLower(name.table)], found[strings.ToLower(name.String())] = true, true
	}
	for _, wanted := range r.sink.Tables() {
		if found[strings.ToLower(wanted)] {
			continue
		}
		name := tableName{database, wanted}
		if schema, table, ok := strings.Cut(wanted, "."); ok {
			name = tableName{schema, table}
		}
		// Only asking by name tells a forbidden table from a missing one.
		if name.schema != "" {
			if _, err := r.server.describe(name); err != nil {
				return needing("SELECT on "+name.String(), err)
			}
		}
		r.log.Warn("tiercache: a followed table does not exist yet", "table", wanted)
	}
	return nil
}
