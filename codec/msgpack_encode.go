package codec

import (
	"cmp"
	"fmt"
	"reflect"
	"sync"
	"time"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5"
)

// appender is a writer that gives up as soon as a value proves too large.
type appender struct {
	buf   []byte
	limit int
}

func (a *appender) Write(p []byte) (int, error) {
	if len(a.buf)+len(p) > a.limit {
		return 0, ErrTooLarge
	}
	a.buf = append(a.buf, p...)
	return len(p), nil
}

func (a *appender) WriteByte(c byte) error {
	_, err := a.Write([]byte{c})
	return err
}

type encoder struct {
	*msgpack.Encoder
	out appender
}

var encoders = sync.Pool{New: func() any {
	e := new(encoder)
	e.Encoder = msgpack.NewEncoder(&e.out)
	return e
}}

// encodeMsgpack appends a value that has passed check.
func encodeMsgpack(dst []byte, n *node, p unsafe.Pointer) ([]byte, error) {
	e := encoders.Get().(*encoder)
	e.out = appender{dst, len(dst) + MaxSize}
	err := e.encode(n, p)
	if err == nil {
		dst = e.out.buf
	}
	e.out.buf = nil
	encoders.Put(e)
	return dst, err
}

func (e *encoder) encode(n *node, p unsafe.Pointer) error {
	switch {
	case n.method != nil:
		return e.marshalled(n, p)
	case n.isTime:
		return e.time(*(*time.Time)(p))
	case n.nilable() && isNil(p):
		return e.EncodeNil()
	}

	switch n.kind {
	case reflect.Bool:
		return e.EncodeBool(*(*bool)(p))
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return e.EncodeInt(n.value(p).Int())
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64, reflect.Uintptr:
		return e.EncodeUint(n.value(p).Uint())
	case reflect.Float32:
		return e.EncodeFloat32(*(*float32)(p))
	case reflect.Float64:
		return e.EncodeFloat64(*(*float64)(p))
	case reflect.Complex64, reflect.Complex128:
		c := n.value(p).Complex()
		return cmp.Or(e.EncodeArrayLen(2), e.EncodeFloat64(real(c)), e.EncodeFloat64(imag(c)))
	case reflect.String:
		return e.EncodeString(*(*string)(p))
	case reflect.Pointer:
		if n.elem.writesNil() {
			return cmp.Or(e.EncodeArrayLen(1), e.encode(n.elem, *word(p)))
		}
		return e.encode(n.elem, *word(p))
	case reflect.Interface:
		held := n.held(p)
		return cmp.Or(e.EncodeArrayLen(2), e.EncodeInt(int64(anyIndex(held.typ))), e.encode(held, n.unbox(p)))
	case reflect.Slice, reflect.Array:
		return e.sequence(n, p)
	case reflect.Map:
		return e.mapping(n, p)
	default: // vet leaves only structs
		return e.structure(n, p)
	}
}

// marshalled stores a zero value as nil, since many types cannot marshal
// theirs or do not restore it exactly.
func (e *encoder) marshalled(n *node, p unsafe.Pointer) error {
	if n.value(p).IsZero() {
		return e.EncodeNil()
	}
	data, err := n.marshal(p)
	if err != nil {
		return fmt.Errorf("%v.%s: %w", n.typ, n.method.name(), err)
	}
	return e.bytes(data)
}

func (e *encoder) bytes(b []byte) error {
	if err := e.EncodeBytesLen(len(b)); err != nil {
		return err
	}
	_, err := e.out.Write(b)
	return err
}

// time writes [seconds, nanoseconds] and, unless in UTC, the offset, for which
// MessagePack's own timestamp has no room.
func (e *encoder) time(t time.Time) error {
	sec, nsec := t.Unix(), int64(t.Nanosecond())
	if t.Location() == time.UTC {
		return cmp.Or(e.EncodeArrayLen(2), e.EncodeInt(sec), e.EncodeInt(nsec))
	}
	_, offset := t.Zone()
	return cmp.Or(e.EncodeArrayLen(3), e.EncodeInt(sec), e.EncodeInt(nsec), e.EncodeInt(int64(offset)))
}

func (e *encoder) sequence(n *node, p unsafe.Pointer) error {
	data, length := n.elems(p)
	if n.isBytes() {
		return e.bytes(unsafe.Slice((*byte)(data), length))
	}
	err := e.EncodeArrayLen(length)
	for i := 0; i < length && err == nil; i++ {
		err = e.encode(n.elem, n.elem.index(data, i))
	}
	return err
}

func (e *encoder) mapping(n *node, p unsafe.Pointer) error {
	if err := e.EncodeMapLen(n.value(p).Len()); err != nil {
		return err
	}
	for key, elem := range n.entries(p) {
		if err := cmp.Or(e.encode(n.key, key), e.encode(n.elem, elem)); err != nil {
			return err
		}
	}
	return nil
}

func (e *encoder) structure(n *node, p unsafe.Pointer) error {
	err := e.EncodeArrayLen(n.stored())
	for i := 0; i < len(n.fields) && err == nil; i++ {
		if f := &n.fields[i]; f.visible() {
			err = e.encode(f.node, f.in(p))
		}
	}
	return err
}
