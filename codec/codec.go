// Package codec turns cached values into bytes and back.
//
// [Study] examines a Go type once, refuses it if the codec would lose part of
// it, and returns a [Type] that encodes, decodes, copies and weighs its values.
// Most programs only choose a [Codec], or keep the default, [Msgpack].
package codec

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"unsafe"
)

// A Codec converts values of type V to and from bytes. Its methods are called
// concurrently.
//
// A codec may also have the method
//
//	Clone(v *V) V
//
// which [Type.Copy] then uses to make deep copies.
type Codec[V any] interface {
	// Name identifies the format. It is part of the fingerprint, so values
	// stored under another name are never decoded.
	Name() string
	// Append appends the encoding of *v to dst and returns the result.
	Append(dst []byte, v *V) ([]byte, error)
	// Decode fills the zero value *v from the whole of data.
	Decode(data []byte, v *V) error
}

// A family is a group of codecs that see a type in the same way. Its number
// is stored in each payload.
type family byte

const (
	familyMsgpack family = iota + 1
	familyJSON
	familyCustom
)

// builtin is a codec of this package, bound to the plan of V.
type builtin[V any] struct {
	name    string
	plan    *node
	refusal error // why V cannot be stored, if it cannot
	encode  func(dst []byte, v *V) ([]byte, error)
	decode  func(data []byte, v *V) error
}

func newBuiltin[V any](name string, f family) *builtin[V] {
	plan := planOf(reflect.TypeFor[V](), f)
	return &builtin[V]{name: name, plan: plan, refusal: vet(plan, name)}
}

func (b *builtin[V]) Name() string { return b.name }

func (b *builtin[V]) Append(dst []byte, v *V) ([]byte, error) {
	if b.refusal != nil {
		return dst, b.refusal
	}
	if err := check(b.plan, unsafe.Pointer(v)); err != nil {
		return dst, err
	}
	return b.encode(dst, v)
}

func (b *builtin[V]) Decode(data []byte, v *V) error {
	if b.refusal != nil {
		return b.refusal
	}
	return b.decode(data, v)
}

// A Type is what [Study] learned about V. It is safe for concurrent use.
type Type[V any] struct {
	codec       Codec[V]
	plan        *node
	sharable    bool
	fingerprint uint64
	clone       func(*V) V // replaces the plan's copy when not nil
}

// Study prepares to store values of type V with c, or with [Msgpack] if c is
// nil. It returns an error naming the field at fault if a codec of this
// package would not restore V faithfully. Changing version changes the
// fingerprint.
func Study[V any](c Codec[V], version string) (*Type[V], error) {
	if c == nil {
		c = Msgpack[V]()
	}
	t := &Type[V]{codec: c}
	if b, ok := c.(*builtin[V]); ok {
		if b.refusal != nil {
			return nil, fmt.Errorf("codec: %w", b.refusal)
		}
		t.plan = b.plan
	} else {
		t.plan = planOf(reflect.TypeFor[V](), familyCustom)
		if cloner, ok := c.(interface{ Clone(*V) V }); ok {
			t.clone = cloner.Clone
		} else if t.plan.hidesState(map[*node]bool{}) {
			t.clone = t.recode
		}
	}
	t.sharable = t.plan.isPlain() && !t.plan.scalar
	t.fingerprint = fingerprint(c.Name(), version, t.plan)
	return t, nil
}

// Fingerprint is a hash of the codec's name, the version and the shape of V:
// its field names, order, tags and kinds, recursively. It is the same in every
// process and build, and survives renaming or moving a plain struct.
//
// Payloads do not describe themselves: decode one only with a Type that has
// the fingerprint of the Type that encoded it.
func (t *Type[V]) Fingerprint() uint64 { return t.fingerprint }

// Encode appends the payload for *v to dst, compressed if that pays. A cyclic
// or too deeply nested value is an error, as is a panic in the codec. The error
// is [ErrTooLarge] if the uncompressed encoding is longer than [MaxSize]. On
// any error Encode returns dst as it was.
func (t *Type[V]) Encode(dst []byte, v *V) ([]byte, error) {
	out, err := t.append(append(dst, byte(t.plan.family)), v)
	if err == nil {
		out, err = pack(out, len(dst))
	}
	if err != nil {
		return dst, fmt.Errorf("codec: encoding %v: %w", t.plan.typ, err)
	}
	return out, nil
}

func (t *Type[V]) append(dst []byte, v *V) (out []byte, err error) {
	defer catch(&err)
	if t.plan.family == familyCustom {
		if err := check(t.plan, unsafe.Pointer(v)); err != nil {
			return nil, err
		}
	}
	out, err = t.codec.Append(dst, v)
	if err == nil && !bytes.HasPrefix(out, dst) {
		err = fmt.Errorf("the Append method of codec %q did not append to dst", t.codec.Name())
	}
	return out, err
}

// Decode fills the zero value *v from a payload made by [Type.Encode]. It
// neither changes nor keeps payload. Damaged input is an error, never a panic,
// and leaves *v zero.
func (t *Type[V]) Decode(payload []byte, v *V) error {
	data, err := unpack(payload, t.plan.family)
	if err == nil {
		err = t.decode(data, v)
	}
	if err != nil {
		*v = *new(V)
		return fmt.Errorf("codec: decoding %v: %w", t.plan.typ, err)
	}
	return nil
}

// maxShared bounds what one small string of a value can keep from being freed.
const maxShared = 1 << 10

// Adopt is Decode followed by HeapSize, for a payload that will never change. It
// is faster, because some strings refer to the encoding rather than copy it: all
// those of a small, flat value, and any that makes up nearly all of its value.
func (t *Type[V]) Adopt(payload []byte, v *V) (heap int64, err error) {
	if t.plan.family != familyMsgpack {
		err = t.Decode(payload, v)
		return t.HeapSize(v), err
	}
	defer catch(&err)
	data, err := unpack(payload, familyMsgpack)
	if err != nil {
		return 0, err
	}
	if t.sharable && len(data) <= maxShared {
		return int64(allocSize(uintptr(len(data)), true)), decodeMsgpack(data, t.plan, unsafe.Pointer(v), 1)
	}
	if err := decodeMsgpack(data, t.plan, unsafe.Pointer(v), max(len(data)/8*7, maxShared)); err != nil {
		return 0, err
	}
	return t.HeapSize(v), nil
}

// isPlain reports whether decoding runs none of the user's code, and allocates only strings.
func (n *node) isPlain() bool {
	if n.kind == reflect.Array && n.method == nil {
		return n.elem.isPlain()
	}
	return n.isTime || n.flat && n.method == nil && !slices.ContainsFunc(n.fields, func(f field) bool { return f.visible() && !f.node.isPlain() })
}

func (t *Type[V]) decode(data []byte, v *V) (err error) {
	defer catch(&err)
	return t.codec.Decode(data, v)
}

// Flat reports whether plain assignment isolates a value of V. Strings and
// times are flat; slices, maps and pointers are not.
func (t *Type[V]) Flat() bool { return t.plan.flat }

// Copy returns a copy of *v that shares no mutable memory with it. The value
// must have come from [Type.Decode], or have been refused by [Type.Encode]
// with [ErrTooLarge].
func (t *Type[V]) Copy(v *V) V {
	if t.plan.flat {
		return *v
	}
	if t.clone != nil {
		return t.clone(v)
	}
	out := *v
	t.plan.detach(unsafe.Pointer(&out), unsafe.Pointer(v))
	return out
}

// recode copies a value that only its codec understands. A codec that cannot
// repeat what it has done once leaves nothing better than assignment.
func (t *Type[V]) recode(v *V) V {
	var out V
	if data, err := t.append(nil, v); err != nil || t.decode(data, &out) != nil {
		return *v
	}
	return out
}

// HeapSize estimates the heap bytes reachable from *v, not counting *v itself.
// It allows for the allocator's size classes and the overhead of maps. The
// value must be one that [Type.Copy] accepts.
func (t *Type[V]) HeapSize(v *V) int64 {
	var s scale
	return int64(s.weigh(t.plan, unsafe.Pointer(v), false))
}

// catch, when deferred, turns a panic in the user's code into an error.
func catch(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("panic: %v", r)
	}
}
