package cdc

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"math/big"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	maxSchemaBytes = 8 << 20
	maxScale       = 1000 // PostgreSQL's greatest for a declared NUMERIC
)

// A columnType is a field of a Kafka Connect schema. The zero columnType is that
// of a column in a message without a schema.
type columnType struct {
	Field      string          `json:"field"`
	Type       string          `json:"type"`
	Name       string          `json:"name"`
	Default    json.RawMessage `json:"default"`
	Fields     []columnType    `json:"fields"`
	Parameters struct {
		Scale    string `json:"scale"`
		Declared string `json:"__debezium.source.column.type"`
	} `json:"parameters"`
}

type columnTypes map[string]columnType

// schemaCache holds recently parsed schemas by their text.
type schemaCache struct {
	mu     sync.Mutex
	parsed map[string]columnTypes
	bytes  int
}

var schemas schemaCache

func (c *schemaCache) types(schema []byte) (columnTypes, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if types, ok := c.parsed[string(schema)]; ok {
		return types, nil
	}
	var root columnType
	if json.Unmarshal(schema, &root) != nil {
		return nil, errors.New("the schema is not Kafka Connect's")
	}
	types := make(columnTypes)
	for _, image := range root.Fields {
		if image.Field == "before" || image.Field == "after" {
			for _, t := range image.Fields {
				types[t.Field] = t
			}
		}
	}
	if c.parsed == nil || c.bytes > maxSchemaBytes {
		c.parsed, c.bytes = make(map[string]columnTypes), 0
	}
	c.parsed[string(schema)] = types
	c.bytes += len(schema)
	return types, nil
}

// value undoes Kafka Connect's encodings. It reports false for a value whose text
// in a key cannot be known.
func (t *columnType) value(raw json.RawMessage) (Value, bool) {
	text, ok := scalar(raw)
	quoted := raw[0] == '"'
	switch {
	case !ok:
		return variableDecimal(raw)
	case t.Type == "" && quoted:
		return untypedValue(text), true
	case t.Name == "org.apache.kafka.connect.data.Decimal" && quoted:
		b, err := base64.StdEncoding.DecodeString(text)
		scale, scaleErr := strconv.Atoi(t.Parameters.Scale)
		if err != nil || scaleErr != nil {
			return Value{}, false
		}
		return decimalValue(b, scale)
	case t.Name == "io.debezium.time.Date", t.Name == "org.apache.kafka.connect.data.Date":
		days, err := strconv.ParseInt(text, 10, 32)
		return Value{Text: time.Unix(days*24*60*60, 0).UTC().Format(time.DateOnly)}, err == nil
	case t.Name == "io.debezium.time.Year":
		return Value{Text: text}, true
	case strings.HasPrefix(t.Name, "io.debezium.time."), strings.HasPrefix(t.Name, "org.apache.kafka.connect.data.Time"):
		return Value{}, false
	case t.Type == "bytes" && quoted:
		b, err := base64.StdEncoding.DecodeString(text)
		return binaryValue(b), err == nil
	case !quoted && strings.HasSuffix(strings.TrimRight(text, "0"), "."): // an integer, after a tool that knows only floats
		whole, _, _ := strings.Cut(text, ".")
		return Value{Text: text, Alt: whole}, true
	}
	return textValue(text), true
}

// unwrap allows for a BIGINT UNSIGNED of 2^63 or more, which Debezium by default
// gives as the negative number with the same bits.
func (t *columnType) unwrap(v Value) Value {
	n, err := strconv.ParseInt(v.Text, 10, 64)
	if err != nil || t.Type != "" && t.Type != "int64" {
		return v
	}
	unsigned := strconv.FormatUint(uint64(n), 10)
	switch declared := t.Parameters.Declared; {
	case declared == "":
		v.Alt = unsigned
	case strings.Contains(declared, "UNSIGNED"), declared == "SERIAL":
		v.Text = unsigned
	}
	return v
}

// untypedValue allows for a string that is the base64 of a UUID, or of a whole
// number in up to the 9 bytes that an unsigned 64-bit one takes.
func untypedValue(text string) Value {
	if n := len(text); n%4 != 0 || n == 0 || n > 12 && n != 24 {
		return textValue(text)
	}
	v := Value{Text: text}
	switch b, err := base64.StdEncoding.Strict().DecodeString(text); {
	case err != nil:
	case len(b) == 16:
		v.Alt = binaryValue(b).Text
	case len(b) <= 9:
		v.Alt = signed(b).String()
	}
	return v
}

// variableDecimal reads a NUMERIC that was declared without a scale.
func variableDecimal(raw json.RawMessage) (Value, bool) {
	var d struct {
		Scale *int   `json:"scale"`
		Value []byte `json:"value"`
	}
	if json.Unmarshal(raw, &d) != nil || d.Scale == nil {
		return Value{}, false
	}
	return decimalValue(d.Value, *d.Scale)
}

// decimalValue gives a number as the database prints it, and also without the
// trailing zeros.
func decimalValue(unscaled []byte, scale int) (Value, bool) {
	if len(unscaled) == 0 || len(unscaled) > maxScale || scale < 0 || scale > maxScale {
		return Value{}, false
	}
	unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	v := Value{Text: new(big.Rat).SetFrac(signed(unscaled), unit).FloatString(scale)}
	if scale > 0 && strings.HasSuffix(v.Text, "0") {
		v.Alt = strings.TrimSuffix(strings.TrimRight(v.Text, "0"), ".")
	}
	return v, true
}

// signed reads a big-endian integer in two's complement.
func signed(b []byte) *big.Int {
	n := new(big.Int).SetBytes(b)
	if len(b) > 0 && b[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
	}
	return n
}
