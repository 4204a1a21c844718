package postgres

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tiercache/tiercache/invalidate/cdc"
)

// identityFlag marks a column of the replica identity: under FULL, every column.
const identityFlag = 1

// A relation is a table or a partition, as the stream has described it.
type relation struct {
	columns []*pglogrepl.RelationMessageColumn
	tables  []tableName // the wanted tables that its rows belong to
	// suspects are the tables that it may have been a partition of, if it has
	// been dropped since. Its first change is an Unknown for them.
	suspects []tableName
}

// changes returns a row's change, once for each table that it belongs to.
func (r *relation) changes(op cdc.Op, before, after *pglogrepl.TupleData) (changes []cdc.Change, err error) {
	if r == nil {
		return nil, errUndescribed
	}
	for _, name := range r.suspects {
		changes = append(changes, name.unknown("a table that may have been its partition was changed and dropped"))
	}
	r.suspects = nil
	if len(r.tables) == 0 {
		return changes, nil
	}

	if op == cdc.Update && before == nil {
		before = after // The server leaves out an identity that has not changed.
	}
	c := cdc.Change{Op: op}
	// Outside the identity, an old row has nulls that stand for unknown values.
	if c.Before, err = r.row(before, identityFlag, nil); err != nil {
		return nil, err
	}
	if c.After, err = r.row(after, 0, c.Before); err != nil {
		return nil, err
	}
	for _, name := range r.tables {
		c.Schema, c.Table = name.Schema, name.Name
		changes = append(changes, c)
	}
	return changes, nil
}

// row returns those columns of a tuple that have flags. The server does not
// repeat a large value that is unchanged, so that comes from old, or is absent.
func (r *relation) row(tuple *pglogrepl.TupleData, flags uint8, old cdc.Row) (cdc.Row, error) {
	if tuple == nil {
		return nil, nil
	}
	if len(tuple.Columns) != len(r.columns) {
		return nil, fmt.Errorf("a row has %d columns, and its table %d", len(tuple.Columns), len(r.columns))
	}
	row := cdc.Row{}
	for i, column := range r.columns {
		if column.Flags&flags != flags {
			continue
		}
		switch field := tuple.Columns[i]; field.DataType {
		case pglogrepl.TupleDataTypeText:
			row[column.Name] = value(column.DataType, field.Data)
		case pglogrepl.TupleDataTypeNull:
			row[column.Name] = cdc.Value{Null: true}
		case pglogrepl.TupleDataTypeToast:
			if v, ok := old[column.Name]; ok {
				row[column.Name] = v
			}
		default:
			return nil, fmt.Errorf("column %s has unknown format %q", column.Name, field.DataType)
		}
	}
	return row, nil
}

// value returns a value as an application has it, given the server's text.
func value(typeOID uint32, text []byte) cdc.Value {
	v := cdc.Value{Text: string(text)}
	switch typeOID {
	case pgtype.BoolOID:
		v.Text = strconv.FormatBool(v.Text == "t")
	case pgtype.ByteaOID:
		if raw, err := hex.DecodeString(strings.TrimPrefix(v.Text, `\x`)); err == nil {
			v.Text = string(raw)
			if id, err := uuid.FromBytes(raw); err == nil {
				v.Alt = id.String()
			}
		}
	case pgtype.BPCharOID, pgtype.VarcharOID, pgtype.TextOID:
		if typeOID == pgtype.BPCharOID && strings.HasSuffix(v.Text, " ") {
			v.Alt = strings.TrimRight(v.Text, " ") // A query finds it with or without the padding.
		} else if len(text) == 32 || len(text) == 36 {
			if id, err := uuid.ParseBytes(text); err == nil && id.String() != v.Text {
				v.Alt = id.String()
			}
		}
	}
	return v
}
