package codec

import (
	"encoding/json"
	"reflect"
	"slices"
	"time"
	"unsafe"
)

// Msgpack returns the default codec. It writes MessagePack, with structs as
// arrays since the fingerprint stands for their field names.
//
// It stores every exported field not tagged `msgpack:"-"`; other tags and
// options have no effect. A type that declares its own msgpack, binary or text
// marshalling is stored that way.
func Msgpack[V any]() Codec[V] {
	b := newBuiltin[V]("msgpack", familyMsgpack)
	b.encode = func(dst []byte, v *V) ([]byte, error) { return encodeMsgpack(dst, b.plan, unsafe.Pointer(v)) }
	b.decode = func(data []byte, v *V) error { return decodeMsgpack(data, b.plan, unsafe.Pointer(v), shareNone) }
	return b
}

// anyTypes are the types an interface may hold. It is stored as the pair
// [index, value], so this list may only grow at its end.
var anyTypes = []reflect.Type{
	reflect.TypeFor[string](),
	reflect.TypeFor[float64](),
	reflect.TypeFor[bool](),
	reflect.TypeFor[map[string]any](),
	reflect.TypeFor[[]any](),
	reflect.TypeFor[int](),
	reflect.TypeFor[int8](),
	reflect.TypeFor[int16](),
	reflect.TypeFor[int32](),
	reflect.TypeFor[int64](),
	reflect.TypeFor[uint](),
	reflect.TypeFor[uint8](),
	reflect.TypeFor[uint16](),
	reflect.TypeFor[uint32](),
	reflect.TypeFor[uint64](),
	reflect.TypeFor[float32](),
	reflect.TypeFor[time.Time](),
	reflect.TypeFor[time.Duration](),
	reflect.TypeFor[json.Number](),
	reflect.TypeFor[json.RawMessage](),
	reflect.TypeFor[[]byte](),
	reflect.TypeFor[[]string](),
	reflect.TypeFor[[]int](),
	reflect.TypeFor[[]int64](),
	reflect.TypeFor[[]float64](),
	reflect.TypeFor[[]map[string]any](),
	reflect.TypeFor[map[string]string](),
}

func anyIndex(t reflect.Type) int { return slices.Index(anyTypes, t) }

// writesNil reports whether some value of the type is stored as nil. A pointer
// to such a value wraps it in an array, to differ from a nil pointer.
func (n *node) writesNil() bool { return n.nilable() || n.method != nil }

// isBytes reports whether a slice or array is stored as one binary string.
func (n *node) isBytes() bool { return n.elem.kind == reflect.Uint8 && n.elem.method == nil }

// stored returns the number of fields that a struct's array holds.
func (n *node) stored() (count int) {
	for i := range n.fields {
		if n.fields[i].visible() {
			count++
		}
	}
	return count
}
