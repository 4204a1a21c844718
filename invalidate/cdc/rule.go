package cdc

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/tiercache/tiercache/tiered"
)

// maxColumns bounds the keys of one row, which double with each Value.Alt.
const maxColumns = 8

// A Rule says what the change of a table's row invalidates. [ParseRule] makes one.
type Rule struct {
	text          string
	schema, table string
	cache         string // empty for a tag
	whole         bool

	// The key or tag is the literals with the columns between them.
	literals []string
	columns  []column
}

type column struct {
	name  string
	fixed bool // no update changes it
}

// ParseRule reads a rule in one of these forms:
//
//	items=item:{id}                  the key {id} of the cache "item"
//	shop.items=item:{tenant}:{id}    one schema's table; columns as by tiered.JoinKey
//	items=#category:{category_id}    a tag
//	items=search:*                   a whole cache
//
// Write {id!} for a column that no update changes. Its old value is then known
// even from a source that does not carry the old row.
func ParseRule(text string) (Rule, error) {
	r := Rule{text: strings.TrimSpace(text)}
	if err := r.parse(); err != nil {
		return Rule{}, fmt.Errorf("cdc: rule %q: %w", text, err)
	}
	return r, nil
}

// String returns the rule as it was written.
func (r Rule) String() string { return r.text }

func (r *Rule) parse() error {
	table, target, ok := strings.Cut(r.text, "=")
	if !ok {
		return errors.New("want TABLE=CACHE:KEY, as in items=item:{id}")
	}
	if strings.ContainsFunc(r.text, unicode.IsControl) {
		return errors.New("it holds a control character")
	}
	if err := r.parseTable(strings.TrimSpace(table)); err != nil {
		return err
	}
	target = strings.TrimSpace(target)
	if tag, ok := strings.CutPrefix(target, "#"); ok {
		return r.parseTemplate(tag)
	}
	cache, key, ok := strings.Cut(target, ":")
	if !ok || strings.ContainsAny(cache, "{}") || tiered.All(cache).Check() != nil {
		return errors.New("want a cache's name and ':' after '=', as in item:{id}, or '#' and a tag")
	}
	r.cache, r.whole = cache, key == "*"
	if r.whole {
		return nil
	}
	return r.parseTemplate(key)
}

func (r *Rule) parseTable(name string) error {
	parts := strings.Split(name, ".")
	if len(parts) > 2 || slices.Contains(parts, "") || strings.ContainsAny(name, "*,\"`") {
		return errors.New("want one TABLE or SCHEMA.TABLE before '=', without quotes or patterns")
	}
	r.table = parts[len(parts)-1]
	if len(parts) == 2 {
		r.schema = parts[0]
	}
	return nil
}

func (r *Rule) parseTemplate(rest string) error {
	if rest == "" {
		return errors.New("the key or tag is empty")
	}
	for {
		literal, after, more := strings.Cut(rest, "{")
		switch {
		case strings.Contains(literal, "}"):
			return errors.New("a '}' has no '{'")
		case strings.Contains(literal, "*"):
			return errors.New("there are no patterns: '*' only stands alone, for a whole cache, as in search:*")
		}
		r.literals = append(r.literals, literal)
		if !more {
			return nil
		}
		inside, after, closed := strings.Cut(after, "}")
		name, fixed := strings.CutSuffix(strings.TrimSpace(inside), "!")
		switch {
		case !closed || strings.Contains(name, "{"):
			return errors.New("a '{' has no '}'")
		case name == "":
			return errors.New("want a column's name between '{' and '}'")
		case len(r.columns) == maxColumns:
			return fmt.Errorf("it has more than %d columns", maxColumns)
		}
		r.columns, rest = append(r.columns, column{name, fixed}), after
	}
}

// matches errs towards yes, since databases differ on case and a source may not
// tell the schema.
func (r *Rule) matches(schema, table string) bool {
	return strings.EqualFold(r.table, table) && (r.schema == "" || schema == "" || strings.EqualFold(r.schema, schema))
}

// appendNames appends the keys or tags that a change invalidates, or else says
// why they are not known.
func (r *Rule) appendNames(names []string, c *Change) (_ []string, unknown string) {
	if len(r.columns) == 0 {
		return append(names, r.literals[0]), ""
	}
	var missing string
	switch c.Op {
	case Insert:
		names, missing = r.appendRow(names, c.After, nil)
	case Delete:
		names, missing = r.appendRow(names, c.Before, nil)
	case Update:
		if names, missing = r.appendRow(names, c.Before, c.After); missing != "" {
			return names, "an update does not carry the old value of the column " + missing +
				": have the database log whole rows, or write {" + missing + "!} if it never changes"
		}
		names, missing = r.appendRow(names, c.After, c.Before)
	default:
		if c.Reason == "" {
			return names, "the changed rows are not known"
		}
		return names, c.Reason
	}
	if missing != "" {
		return names, "a change does not carry the column " + missing + " in a form that gives a key"
	}
	return names, ""
}

// appendRow appends a row's names, or returns a column that it lacks. The other
// side of an update stands in for fixed columns.
func (r *Rule) appendRow(names []string, row, other Row) (_ []string, missing string) {
	values := make([]Value, 0, maxColumns)
	for _, col := range r.columns {
		v, ok := row.find(col.name)
		if !ok && col.fixed {
			v, ok = other.find(col.name)
		}
		if !ok {
			return names, col.name
		}
		if v.Null {
			return names, "" // no key finds this row
		}
		values = append(values, v)
	}
	return r.expand(names, r.literals[0], values), ""
}

// expand completes a name with each reading of the remaining values.
func (r *Rule) expand(names []string, start string, values []Value) []string {
	if len(values) == 0 {
		return append(names, start)
	}
	literal := r.literals[len(r.literals)-len(values)]
	names = r.expand(names, start+r.escape(values[0].Text)+literal, values[1:])
	if alt := values[0].Alt; alt != "" {
		names = r.expand(names, start+r.escape(alt)+literal, values[1:])
	}
	return names
}

func (r *Rule) escape(text string) string {
	if len(r.columns) == 1 {
		return text
	}
	return tiered.JoinKey(text)
}

// find returns a column's value, by its name in another case if need be.
func (row Row) find(name string) (Value, bool) {
	if v, ok := row[name]; ok {
		return v, true
	}
	for other, v := range row {
		if strings.EqualFold(other, name) {
			return v, true
		}
	}
	return Value{}, false
}
