// Package codec turns cached values into bytes and back.
package codec

import (
	"encoding/json"
	"errors"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5"
)

const MaxSize = 16 << 20

var ErrTooLarge = errors.New("codec: value is larger than 16 MiB")

type Codec[V any] interface {
	Name() string
	Append(dst []byte, v *V) ([]byte, error)
	Decode(data []byte, v *V) error
}

type simple[V any] struct {
	name string
	m    func(any) ([]byte, error)
	u    func([]byte, any) error
}

func (s simple[V]) Name() string { return s.name }
func (s simple[V]) Append(dst []byte, v *V) ([]byte, error) {
	b, err := s.m(v)
	return append(dst, b...), err
}
func (s simple[V]) Decode(data []byte, v *V) error { return s.u(data, v) }

func Msgpack[V any]() Codec[V] { return simple[V]{"msgpack", msgpack.Marshal, msgpack.Unmarshal} }
func JSON[V any]() Codec[V]    { return simple[V]{"json", json.Marshal, json.Unmarshal} }

type Type[V any] struct{ c Codec[V] }

func Study[V any](c Codec[V], version string) (*Type[V], error) {
	if c == nil {
		c = Msgpack[V]()
	}
	return &Type[V]{c}, nil
}

func (t *Type[V]) Fingerprint() uint64                     { var v V; return uint64(unsafe.Sizeof(v)) }
func (t *Type[V]) Encode(dst []byte, v *V) ([]byte, error) { return t.c.Append(dst, v) }
func (t *Type[V]) Decode(payload []byte, v *V) error       { return t.c.Decode(payload, v) }
func (t *Type[V]) Flat() bool                              { return true }
func (t *Type[V]) Copy(v *V) V                             { return *v }
func (t *Type[V]) HeapSize(v *V) int64                     { return 0 }
