package cdc

import (
	"bytes"
	"encoding/json"

	"github.com/google/uuid"
)

// A rawRow keeps numbers as text: a float64 would round those beyond 2^53.
type rawRow map[string]json.RawMessage

// row converts the columns, and leaves out those for which read has no value.
func (raw rawRow) row(read func(name string, value json.RawMessage) (Value, bool)) Row {
	if raw == nil {
		return nil
	}
	row := make(Row, len(raw))
	for name, value := range raw {
		if string(value) == "null" {
			row[name] = Value{Null: true}
		} else if v, ok := read(name, value); ok {
			row[name] = v
		}
	}
	return row
}

// scalar returns the text of a valid JSON string, number or boolean.
func scalar(value json.RawMessage) (string, bool) {
	switch {
	case value[0] == '{' || value[0] == '[':
		return "", false
	case value[0] != '"':
		return string(value), true
	case bytes.IndexByte(value, '\\') < 0:
		return string(value[1 : len(value)-1]), true
	}
	var text string
	err := json.Unmarshal(value, &text)
	return text, err == nil
}

// textValue allows for a UUID that is stored in capitals or without dashes.
func textValue(text string) Value {
	if len(text) == 32 || len(text) == 36 {
		if id, err := uuid.Parse(text); err == nil && id.String() != text {
			return Value{Text: text, Alt: id.String()}
		}
	}
	return Value{Text: text}
}

// binaryValue allows for a UUID in a BINARY(16).
func binaryValue(b []byte) Value {
	if id, err := uuid.FromBytes(b); err == nil {
		return Value{Text: id.String(), Alt: string(b)}
	}
	return Value{Text: string(b)}
}
