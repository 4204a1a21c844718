package cdc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
)

// ErrUnreadable reports a message that is neither Canal nor Debezium JSON.
var ErrUnreadable = errors.New("cdc: unreadable message")

// Decode returns the changes in a Canal or Debezium JSON message. A tombstone, a
// heartbeat or the boundary of a transaction has none.
//
// With an error, which wraps [ErrUnreadable], it returns one [Unknown] change: the
// message may have been about any row. Report the error and deliver the change.
func Decode(message []byte) ([]Change, error) {
	return decode(message, func(m *envelope) ([]Change, error) {
		if m.Type != "" && m.Op == "" {
			return m.canalMessage.changes()
		}
		return m.debezium()
	})
}

// DecodeCanal is [Decode] for Canal's flat messages only.
func DecodeCanal(message []byte) ([]Change, error) {
	return decode(message, func(m *envelope) ([]Change, error) { return m.canalMessage.changes() })
}

// DecodeDebezium is [Decode] for Debezium's messages only, with or without their
// schema.
func DecodeDebezium(message []byte) ([]Change, error) {
	return decode(message, (*envelope).debezium)
}

// An envelope has the fields of both formats, so that one pass reads either.
type envelope struct {
	canalMessage
	debeziumEvent
	Schema  json.RawMessage `json:"schema"`
	Payload json.RawMessage `json:"payload"`

	text  []byte      // without the schema
	types columnTypes // nil without one
}

func decode(message []byte, changesOf func(*envelope) ([]Change, error)) ([]Change, error) {
	m, err := open(bytes.TrimSpace(bytes.TrimPrefix(message, []byte("\uFEFF"))))
	if err != nil {
		return unreadable(err)
	}
	if isTombstone(m.text) { // the delete before it named the row
		return nil, nil
	}
	changes, err := changesOf(m)
	if err != nil {
		return unreadable(err)
	}
	return changes, nil
}

func unreadable(cause error) ([]Change, error) {
	return []Change{{Op: Unknown, Reason: "a message could not be read"}}, fmt.Errorf("%w: %w", ErrUnreadable, cause)
}

func isTombstone(text []byte) bool { return len(text) == 0 || string(text) == "null" }

// open parses a message, or the payload of one that has a schema.
func open(message []byte) (*envelope, error) {
	// A schema is most of its message and seldom changes, so avoid scanning it.
	if schema, payload, ok := cutSchema(message); ok {
		if m, err := openPayload(schema, payload); err == nil {
			return m, nil
		}
	}
	m, err := parse(message)
	if err != nil || m.Payload == nil || m.Op != "" || m.Type != "" {
		return m, err
	}
	if m.Schema == nil && isTombstone(m.Payload) {
		return nil, errFormat
	}
	return openPayload(m.Schema, m.Payload)
}

// cutSchema splits a message laid out as Kafka Connect does. It is right if both
// parts turn out to be JSON.
func cutSchema(message []byte) (schema, payload []byte, ok bool) {
	rest, ok := bytes.CutPrefix(message, []byte(`{"schema":`))
	if !ok {
		return nil, nil, false
	}
	schema, rest, _ = bytes.Cut(rest, []byte(`,"payload":`))
	payload, ok = bytes.CutSuffix(rest, []byte("}"))
	return schema, payload, ok && len(schema) > 0 && len(payload) > 0
}

func openPayload(schema, payload []byte) (*envelope, error) {
	m, err := parse(bytes.TrimSpace(payload))
	if err == nil && schema != nil {
		m.types, err = schemas.types(schema)
	}
	return m, err
}

func parse(text []byte) (*envelope, error) {
	m := &envelope{text: text}
	if isTombstone(text) {
		return m, nil
	}
	err := json.Unmarshal(text, m)
	if _, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, errFormat // its own text is about Go types
	} else if err != nil {
		return nil, fmt.Errorf("not JSON: %w", err)
	}
	return m, nil
}

var errFormat = errors.New("want a Canal flat message, with type and data, or a Debezium envelope, with op and source")
