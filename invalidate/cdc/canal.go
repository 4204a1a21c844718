package cdc

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
)

// A canalMessage is a flat message: the rows of one statement, or some DDL.
type canalMessage struct {
	Type      string            `json:"type"`
	Database  string            `json:"database"`
	Table     string            `json:"table"`
	IsDDL     bool              `json:"isDdl"`
	SQL       string            `json:"sql"`
	MySQLType map[string]string `json:"mysqlType"`
	Data      []rawRow          `json:"data"`
	Old       []rawRow          `json:"old"`
}

var canalOps = map[string]Op{"INSERT": Insert, "UPDATE": Update, "DELETE": Delete}

func (m *canalMessage) changes() ([]Change, error) {
	op, isRows := canalOps[m.Type]
	switch {
	case m.Type == "":
		return nil, errors.New("no type, which a Canal flat message has")
	case m.Type == "QUERY":
		// Either the statement behind the rows that follow, or one that Canal did not understand.
		return ddlChanges(m.Database, nil, m.SQL), nil
	case m.Type == "CINDEX", m.Type == "DINDEX", m.Type == "TIDB_WATERMARK":
		return nil, nil
	case !isRows && (m.IsDDL || m.Type == "TRUNCATE"):
		if m.Table == "" || m.SQL == "" {
			return []Change{{Op: Unknown, Schema: m.Database, Table: m.Table, Reason: m.Type}}, nil
		}
		return ddlChanges(m.Database, []string{m.Table}, m.SQL), nil
	case !isRows:
		return nil, fmt.Errorf("unknown Canal type %.20q", m.Type)
	case m.Table == "":
		return nil, errors.New("a Canal message names no table")
	case len(m.Data) == 0:
		return []Change{{Op: Unknown, Schema: m.Database, Table: m.Table,
			Reason: "a statement was logged without its rows: set binlog_format to ROW"}}, nil
	}

	changes := make([]Change, len(m.Data))
	for i, raw := range m.Data {
		c := Change{Op: op, Schema: m.Database, Table: m.Table}
		if op == Delete {
			c.Before = raw.row(m.value)
		} else {
			c.After = raw.row(m.value)
		}
		// Old has only the columns that changed. With none, the log lacks the old row.
		if op == Update && len(m.Old) == len(m.Data) && len(m.Old[i]) > 0 {
			c.Before = make(Row, len(c.After))
			for name, v := range c.After {
				if _, changed := m.Old[i][name]; !changed {
					c.Before[name] = v
				}
			}
			maps.Copy(c.Before, m.Old[i].row(m.value))
		}
		changes[i] = c
	}
	return changes, nil
}

func (m *canalMessage) value(name string, raw json.RawMessage) (Value, bool) {
	text, ok := scalar(raw)
	if !ok {
		return Value{}, false
	}
	declared := strings.ToLower(m.MySQLType[name])
	switch kind, _, _ := strings.Cut(declared, "("); kind {
	case "enum", "set": // Canal gives their numbers, and applications use their names
		return Value{}, false
	case "binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob":
		b, ok := latin1(text)
		if declared == "binary(16)" && len(b) < 16 { // the binlog drops trailing zeros
			b = append(b, make([]byte, 16-len(b))...)
		}
		return binaryValue(b), ok
	}
	return textValue(text), true
}

// latin1 undoes Canal's encoding of bytes, each as the character of that number.
func latin1(text string) ([]byte, bool) {
	b := make([]byte, 0, len(text))
	for _, r := range text {
		if r > 0xFF {
			return nil, false
		}
		b = append(b, byte(r))
	}
	return b, true
}
