package mysql

import (
	"regexp"
	"slices"
	"strings"
)

// An action is what a foreign key does to the rows of its table. InnoDB does it
// below the binary log, which shows only the change to the parent.
type action int

const (
	nothing action = iota
	updates
	deletes
)

type foreignKey struct {
	parent              tableName
	columns, referenced []string
	onDelete, onUpdate  action
}

const quotedName = "`(?:[^`]|``)*`"

var foreignKeyClause = regexp.MustCompile(strings.ReplaceAll(
	`FOREIGN KEY \(((?:NAME|, ?)+)\) REFERENCES ((?:NAME|\.)+) \(((?:NAME|, ?)+)\)(.*)`, "NAME", quotedName))

// parseForeignKeys returns the keys with an action in the output of SHOW CREATE TABLE.
func parseForeignKeys(child tableName, definition string) []foreignKey {
	var keys []foreignKey
	for _, m := range foreignKeyClause.FindAllStringSubmatch(definition, -1) {
		key := foreignKey{
			parent:     namesIn(tokenize(m[2]), child.schema)[0],
			columns:    words(m[1]),
			referenced: words(m[3]),
		}
		switch {
		case strings.Contains(m[4], "ON DELETE CASCADE"):
			key.onDelete = deletes
		case strings.Contains(m[4], "ON DELETE SET"):
			key.onDelete = updates
		}
		if strings.Contains(m[4], "ON UPDATE CASCADE") || strings.Contains(m[4], "ON UPDATE SET") {
			key.onUpdate = updates
		}
		if key.onDelete != nothing || key.onUpdate != nothing {
			keys = append(keys, key)
		}
	}
	return keys
}

// An effect is what happens to some rows of a table: they are deleted, or the
// columns for which changed is true are updated. It may be both.
type effect struct {
	deleted bool
	changed func(column string) bool
}

var anyEffect = effect{deleted: true, changed: func(string) bool { return true }}

// cascade returns the tables that an effect on parent can reach through foreign keys.
func (c catalog) cascade(parent tableName, e effect) []tableName {
	type step struct {
		key *foreignKey
		action
	}
	var (
		reached []tableName
		taken   = map[step]bool{}
		visit   func(tableName, effect)
	)
	take := func(child tableName, s step) {
		if s.action == nothing || taken[s] {
			return
		}
		taken[s], reached = true, append(reached, child)
		visit(child, effect{s.action == deletes, func(column string) bool {
			return s.action == updates && slices.Contains(s.key.columns, column)
		}})
	}
	visit = func(parent tableName, e effect) {
		for child, t := range c {
			for i := range t.keys {
				key := &t.keys[i]
				if key.parent == parent && e.deleted {
					take(child, step{key, key.onDelete})
				}
				if key.parent == parent && slices.ContainsFunc(key.referenced, e.changed) {
					take(child, step{key, key.onUpdate})
				}
			}
		}
	}
	visit(parent, e)
	return reached
}
