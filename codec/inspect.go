package codec

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// A Payload is what can be told of a stored value without its Go type.
type Payload struct {
	// Codec is "msgpack", "json" or "other".
	Codec      string
	Compressed bool
	// JSON is the value, or nil under a codec of another package. MessagePack is
	// shown as stored, so a struct is an array. Its bytes are a string if they
	// are UTF-8, and otherwise {"hex": "..."}.
	JSON json.RawMessage
}

// Inspect describes a payload, for people to read.
func Inspect(payload []byte) (Payload, error) {
	if len(payload) == 0 {
		return Payload{}, errors.New("codec: empty payload")
	}
	f := family(payload[0] &^ flagCompressed)
	p := Payload{Codec: "other", Compressed: payload[0]&flagCompressed != 0}
	data, err := unpack(payload, f)
	switch {
	case err != nil:
	case f == familyJSON:
		p.Codec, err = "json", json.Unmarshal(data, &p.JSON)
	case f == familyMsgpack:
		p.Codec = "msgpack"
		p.JSON, err = msgpackToJSON(data)
	}
	if err != nil {
		return Payload{}, fmt.Errorf("codec: %w", err)
	}
	return p, nil
}

func msgpackToJSON(data []byte) ([]byte, error) {
	d := newDecoder(data)
	defer d.release()
	v, err := d.untyped(0, false)
	if err != nil {
		return nil, err
	}
	if len(d.in) > 0 {
		return nil, errTrailing
	}
	return json.Marshal(v)
}

// untyped decodes any value into one that package json can write.
func (d *decoder) untyped(depth int, inKey bool) (any, error) {
	if depth > maxDepth+1 { // a time is an array, and counts as no level
		return nil, errTooDeep
	}
	switch code := d.peek(); {
	case msgpcode.IsFixedArray(code), code == msgpcode.Array16, code == msgpcode.Array32:
		return d.untypedArray(depth+1, inKey)
	case msgpcode.IsFixedMap(code), code == msgpcode.Map16, code == msgpcode.Map32:
		if inKey { // no Go key holds one, and each level would double the escapes
			return nil, errors.New("a map within a map's key")
		}
		return d.untypedMap(depth + 1)
	case msgpcode.IsString(code), msgpcode.IsBin(code):
		b, err := d.bytes()
		if !utf8.Valid(b) {
			return map[string]string{"hex": hex.EncodeToString(b)}, err
		}
		return string(b), err
	case msgpcode.IsExt(code):
		return nil, errors.New("a MessagePack extension")
	case code == msgpcode.Float:
		f, err := d.DecodeFloat32()
		return jsonFloat(f), err
	case code == msgpcode.Double:
		f, err := d.DecodeFloat64()
		return jsonFloat(f), err
	}
	return d.DecodeInterfaceLoose()
}

func (d *decoder) untypedArray(depth int, inKey bool) (any, error) {
	length, err := d.DecodeArrayLen()
	items := []any{} // grown as items arrive, since the length may be damaged
	for i := 0; i < length && err == nil; i++ {
		var item any
		item, err = d.untyped(depth, inKey)
		items = append(items, item)
	}
	return items, err
}

func (d *decoder) untypedMap(depth int) (any, error) {
	length, err := d.DecodeMapLen()
	if err != nil {
		return nil, err
	}
	entries := map[string]any{}
	for range length {
		key, err := d.untyped(depth, true)
		if err != nil {
			return nil, err
		}
		name, ok := key.(string)
		if !ok {
			text, _ := json.Marshal(key) // untyped returns nothing that could fail
			name = string(text)
		}
		if entries[name], err = d.untyped(depth, false); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// jsonFloat spells out the numbers that JSON lacks.
func jsonFloat[F float32 | float64](f F) any {
	if math.IsNaN(float64(f)) || math.IsInf(float64(f), 0) {
		return fmt.Sprint(f)
	}
	return f
}
