package codec

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"reflect"
	"sync"
	"time"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

var (
	errTrailing = errors.New("bytes left after the value")
	errLength   = errors.New("length does not fit the type or the input")
	errRange    = errors.New("number out of range")
)

const shareNone = math.MaxInt

type decoder struct {
	*msgpack.Decoder
	in input

	// Strings of this length or more refer to the input, rather than copy it.
	shareFrom int

	// unclaimed is the input that no length read so far accounts for.
	// Comparing each length with the unread input alone would let every
	// level of a nested value claim the same bytes again.
	unclaimed int
}

// An input is the unread bytes. The decoder takes the commonest forms straight
// from it, and leaves the others to package msgpack.
type input []byte

func (in *input) Read(p []byte) (int, error) {
	n := copy(p, *in)
	if *in = (*in)[n:]; n < len(p) {
		return n, io.ErrUnexpectedEOF
	}
	return n, nil
}

func (in *input) ReadByte() (byte, error) {
	if len(*in) == 0 {
		return 0, io.ErrUnexpectedEOF
	}
	b := (*in)[0]
	*in = (*in)[1:]
	return b, nil
}

// UnreadByte is there to keep package msgpack from buffering. Only its PeekCode needs it.
func (*input) UnreadByte() error { return errors.ErrUnsupported }

var decoders = sync.Pool{New: func() any {
	d := new(decoder)
	d.Decoder = msgpack.NewDecoder(&d.in)
	return d
}}

func newDecoder(data []byte) *decoder {
	d := decoders.Get().(*decoder)
	d.in, d.unclaimed, d.shareFrom = data, len(data), shareNone
	return d
}

func (d *decoder) release() {
	d.in = nil
	decoders.Put(d)
}

func decodeMsgpack(data []byte, n *node, p unsafe.Pointer, shareFrom int) error {
	d := newDecoder(data)
	d.shareFrom = shareFrom
	defer d.release()
	err := d.decode(n, p, 0)
	if err == nil && len(d.in) > 0 {
		return errTrailing
	}
	return err
}

// decode fills the zero value at p. It counts depth exactly as check does.
func (d *decoder) decode(n *node, p unsafe.Pointer, depth int) (err error) {
	if n.checked {
		if depth++; depth > maxDepth {
			return errTooDeep
		}
	}
	switch {
	case n.writesNil() && d.peek() == msgpcode.Nil:
		return d.DecodeNil()
	case n.method != nil:
		data, err := d.bytes()
		if err != nil {
			return err
		}
		return n.unmarshal(p, data)
	case n.isTime:
		return d.time((*time.Time)(p))
	}

	switch n.kind {
	case reflect.Bool:
		*(*bool)(p), err = d.DecodeBool()
	case reflect.Int:
		err = decodeInt[int](d, p)
	case reflect.Int8:
		err = decodeInt[int8](d, p)
	case reflect.Int16:
		err = decodeInt[int16](d, p)
	case reflect.Int32:
		err = decodeInt[int32](d, p)
	case reflect.Int64:
		err = decodeInt[int64](d, p)
	case reflect.Uint, reflect.Uintptr:
		err = decodeInt[uint](d, p)
	case reflect.Uint8:
		err = decodeInt[uint8](d, p)
	case reflect.Uint16:
		err = decodeInt[uint16](d, p)
	case reflect.Uint32:
		err = decodeInt[uint32](d, p)
	case reflect.Uint64:
		err = decodeInt[uint64](d, p)
	case reflect.Float32:
		*(*float32)(p), err = d.DecodeFloat32()
	case reflect.Float64:
		*(*float64)(p), err = d.DecodeFloat64()
	case reflect.Complex64, reflect.Complex128:
		err = d.complex(n.value(p))
	case reflect.String:
		var b []byte
		b, err = d.bytes()
		if len(b) >= d.shareFrom {
			*(*string)(p) = unsafe.String(&b[0], len(b))
		} else {
			*(*string)(p) = string(b)
		}
	case reflect.Pointer:
		err = d.pointer(n, p, depth)
	case reflect.Interface:
		err = d.boxed(n, p, depth)
	case reflect.Slice, reflect.Array:
		err = d.sequence(n, p, depth)
	case reflect.Map:
		err = d.mapping(n, p, depth)
	default: // vet leaves only structs
		err = d.structure(n, p, depth)
	}
	return err
}

// peek returns the next byte, or 0 at the end, which the next read reports.
func (d *decoder) peek() byte {
	if len(d.in) > 0 {
		return d.in[0]
	}
	return 0
}

// take consumes n bytes and returns them without copying.
func (d *decoder) take(n int) ([]byte, error) {
	if n < 0 || n > len(d.in) {
		return nil, io.ErrUnexpectedEOF
	}
	taken := d.in[:n]
	d.in = d.in[n:]
	return taken, nil
}

func (d *decoder) bytes() ([]byte, error) {
	if c := d.peek(); msgpcode.IsFixedString(c) {
		d.in = d.in[1:]
		return d.take(int(c & msgpcode.FixedStrMask))
	}
	n, err := d.DecodeBytesLen()
	if err != nil {
		return nil, err
	}
	return d.take(n)
}

func (d *decoder) int64() (i int64, err error) {
	switch c := d.peek(); {
	case len(d.in) >= 1 && c <= msgpcode.PosFixedNumHigh:
		i, d.in = int64(c), d.in[1:]
	case len(d.in) >= 3 && c == msgpcode.Uint16:
		i, d.in = int64(binary.BigEndian.Uint16(d.in[1:])), d.in[3:]
	case len(d.in) >= 5 && c == msgpcode.Uint32:
		i, d.in = int64(binary.BigEndian.Uint32(d.in[1:])), d.in[5:]
	default:
		return d.DecodeInt64()
	}
	return i, nil
}

// claim sets input aside for count values of at least size bytes each, before
// memory is allocated for them.
func (d *decoder) claim(count, size int) error {
	if count < 0 || size > 0 && count > d.unclaimed/size {
		return errLength
	}
	d.unclaimed -= count * size
	return nil
}

// array reads the header of an array that must have the given length.
func (d *decoder) array(want int) error {
	n, err := d.DecodeArrayLen()
	if err == nil && n != want {
		return errLength
	}
	return err
}

type integer interface {
	int | int8 | int16 | int32 | int64 | uint | uint8 | uint16 | uint32 | uint64
}

func decodeInt[T integer](d *decoder, p unsafe.Pointer) error {
	unsigned := d.peek() == msgpcode.Uint64 // the one form that an int64 may not hold
	i, err := d.int64()
	v := T(i)
	if err == nil && (int64(v) != i || (v < 0) != (i < 0 && !unsigned)) {
		return errRange
	}
	*(*T)(p) = v
	return err
}

func (d *decoder) complex(v reflect.Value) error {
	err := d.array(2)
	re, errRe := d.DecodeFloat64()
	im, errIm := d.DecodeFloat64()
	v.SetComplex(complex(re, im))
	return cmp.Or(err, errRe, errIm)
}

func (d *decoder) time(t *time.Time) error {
	n, err := d.DecodeArrayLen()
	if err != nil || n != 2 && n != 3 {
		return cmp.Or(err, errLength)
	}
	var parts [3]int64
	for i := range n {
		if parts[i], err = d.int64(); err != nil {
			return err
		}
	}
	zone := time.UTC
	if n == 3 {
		zone = time.FixedZone("", int(parts[2]))
	}
	*t = time.Unix(parts[0], parts[1]).In(zone)
	return nil
}

func (d *decoder) pointer(n *node, p unsafe.Pointer, depth int) error {
	if n.elem.writesNil() {
		if err := d.array(1); err != nil {
			return err
		}
	}
	// The first byte was claimed along with the pointer itself.
	if err := d.claim(1, n.elem.minBytes-1); err != nil {
		return err
	}
	*word(p) = n.elem.alloc()
	return d.decode(n.elem, *word(p), depth)
}

func (d *decoder) boxed(n *node, p unsafe.Pointer, depth int) error {
	var index uint8
	if err := cmp.Or(d.array(2), decodeInt[uint8](d, unsafe.Pointer(&index))); err != nil {
		return err
	}
	if int(index) >= len(anyTypes) {
		return errRange
	}
	held := planOf(anyTypes[index], familyMsgpack)
	box := held.alloc()
	if err := d.decode(held, box, depth); err != nil {
		return err
	}
	n.value(p).Set(held.value(box))
	return nil
}

func (d *decoder) sequence(n *node, p unsafe.Pointer, depth int) error {
	if n.isBytes() {
		return d.byteSequence(n, p)
	}
	length, err := d.DecodeArrayLen()
	if err != nil {
		return err
	}
	data, err := d.room(n, p, length)
	for i := 0; i < length && err == nil; i++ {
		err = d.decode(n.elem, n.elem.index(data, i), depth)
	}
	return err
}

func (d *decoder) byteSequence(n *node, p unsafe.Pointer) error {
	b, err := d.bytes()
	if err != nil {
		return err
	}
	data, err := d.room(n, p, len(b))
	if err == nil {
		copy(unsafe.Slice((*byte)(data), len(b)), b)
	}
	return err
}

// room returns the place for length elements in the slice or array at p.
func (d *decoder) room(n *node, p unsafe.Pointer, length int) (unsafe.Pointer, error) {
	if n.kind == reflect.Slice {
		if err := d.claim(length, n.elem.minBytes); err != nil {
			return nil, err
		}
		*(*slice)(p) = n.makeSlice(length)
	}
	data, have := n.elems(p)
	if have != length {
		return nil, errLength
	}
	return data, nil
}

func (d *decoder) mapping(n *node, p unsafe.Pointer, depth int) error {
	length, err := d.DecodeMapLen()
	if err := cmp.Or(err, d.claim(length, n.key.minBytes+n.elem.minBytes)); err != nil {
		return err
	}
	m := reflect.MakeMapWithSize(n.typ, length)
	n.value(p).Set(m)
	if length == 0 {
		return nil
	}
	k, e := n.key.alloc(), n.elem.alloc()
	key, elem := n.key.value(k), n.elem.value(e)
	for range length {
		if err := cmp.Or(d.decode(n.key, k, depth), d.decode(n.elem, e, depth)); err != nil {
			return err
		}
		m.SetMapIndex(key, elem)
		key.SetZero()
		elem.SetZero()
	}
	return nil
}

func (d *decoder) structure(n *node, p unsafe.Pointer, depth int) error {
	err := d.array(n.stored())
	for i := 0; i < len(n.fields) && err == nil; i++ {
		if f := &n.fields[i]; f.visible() {
			err = d.decode(f.node, f.in(p), depth)
		}
	}
	return err
}

// wellFormed checks the lengths and the depth of a run of values, before they
// go to a DecodeMsgpack method whose decoder would trust both.
func wellFormed(data []byte) (err error) {
	d := newDecoder(data)
	defer d.release()
	for len(d.in) > 0 && err == nil {
		err = d.skip(0)
	}
	return err
}

func (d *decoder) skip(depth int) (err error) {
	if depth > maxDepth {
		return errTooDeep
	}
	var n int
	switch c := d.peek(); {
	case msgpcode.IsFixedArray(c), c == msgpcode.Array16, c == msgpcode.Array32:
		n, err = d.DecodeArrayLen()
	case msgpcode.IsFixedMap(c), c == msgpcode.Map16, c == msgpcode.Map32:
		n, err = d.DecodeMapLen()
		n *= 2
	case msgpcode.IsString(c), msgpcode.IsBin(c):
		_, err = d.bytes()
	case msgpcode.IsExt(c):
		var length int
		if _, length, err = d.DecodeExtHeader(); err == nil {
			_, err = d.take(length)
		}
	default:
		err = d.Skip()
	}
	for ; n > 0 && err == nil; n-- {
		err = d.skip(depth + 1)
	}
	return err
}
