package cdc

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A debeziumEvent is the change of one row, or of a schema.
type debeziumEvent struct {
	Op     string `json:"op"`
	Before rawRow `json:"before"`
	After  rawRow `json:"after"`
	Source struct {
		Connector string `json:"connector"`
		DB        string `json:"db"`
		Schema    string `json:"schema"`
		Table     string `json:"table"`
	} `json:"source"`
	DDL *string `json:"ddl"`
}

// A row read by a snapshot counts as inserted: it may have changed unseen.
var debeziumOps = map[string]Op{"c": Insert, "r": Insert, "u": Update, "d": Delete, "t": Unknown}

func (m *envelope) debezium() ([]Change, error) {
	schema, table := cmp.Or(m.Source.Schema, m.Source.DB), m.Source.Table
	op, known := debeziumOps[m.Op]
	switch {
	case m.Op == "" && m.DDL != nil:
		return ddlChanges(schema, strings.FieldsFunc(table, func(r rune) bool { return r == ',' }), *m.DDL), nil
	case m.Op == "m", m.Op == "" && isMarker(m.text):
		return nil, nil
	case m.Op == "":
		return nil, errFormat
	case !known:
		return nil, fmt.Errorf("unknown Debezium op %.20q", m.Op)
	case table == "":
		return nil, errors.New("a Debezium message has no source.table")
	case op == Unknown:
		return []Change{{Op: Unknown, Schema: schema, Table: table, Reason: "TRUNCATE"}}, nil
	}

	for name, value := range m.After {
		if old, ok := m.Before[name]; ok && isUnavailable(value) {
			m.After[name] = old // a large value that did not change
		}
	}
	if m.Source.Connector == "postgresql" {
		maps.DeleteFunc(m.Before, m.mayBeFiller)
	}
	return []Change{{Op: op, Schema: schema, Table: table, Before: m.Before.row(m.value), After: m.After.row(m.value)}}, nil
}

// mayBeFiller reports whether an old value may be made up. When PostgreSQL logs
// only a row's key, Debezium gives the other columns as null, zero or their
// default, and the message does not say so.
func (m *envelope) mayBeFiller(name string, old json.RawMessage) bool {
	if string(old) == string(m.After[name]) {
		return false // an update has an old row at all only if it is whole, or its key changed
	}
	switch string(old) {
	case "null", `""`, "0", "0.0", "false", `"AA=="`, string(m.types[name].Default):
		return true
	}
	return false
}

func (m *envelope) value(name string, raw json.RawMessage) (Value, bool) {
	if isUnavailable(raw) {
		return Value{}, false
	}
	t := m.types[name]
	v, ok := t.value(raw)
	if connector := m.Source.Connector; ok && raw[0] == '-' && (connector == "mysql" || connector == "mariadb") {
		v = t.unwrap(v)
	}
	return v, ok
}

// isUnavailable recognises the stand-in, as text or bytes, for a value that
// PostgreSQL stores out of line and did not log.
func isUnavailable(value json.RawMessage) bool {
	return string(value) == `"__debezium_unavailable_value"` || string(value) == `"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`
}

// isMarker recognises a heartbeat or the boundary of a transaction. It is strict,
// so that a flattened row with such columns is not dropped in silence.
func isMarker(text []byte) bool {
	var fields rawRow
	if json.Unmarshal(text, &fields) != nil {
		return false
	}
	if _, ok := fields["event_count"]; ok {
		return slices.Contains([]string{`"BEGIN"`, `"END"`}, string(fields["status"]))
	}
	return len(fields) == 1 && fields["ts_ms"] != nil
}
