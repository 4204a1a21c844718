// Package protocodec stores protocol buffer messages in a cache. It is apart
// from package codec so that other programs do not link protobuf.
package protocodec

import (
	"fmt"
	"io"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tiercache/tiercache/codec"
)

// New returns a codec for M, which must be a pointer to a generated message
// type. Values are copied with [proto.Clone], unknown fields are kept, and a
// nil message stays nil. A change to the message's fields, or to those of a
// message within it, changes the fingerprint.
func New[M proto.Message]() codec.Codec[M] {
	var zero M
	typ := zero.ProtoReflect().Type()
	h := xxhash.New()
	describe(h, typ.Descriptor(), map[protoreflect.FullName]bool{})
	return messageCodec[M]{typ, fmt.Sprintf("protobuf %s %016x", typ.Descriptor().FullName(), h.Sum64())}
}

// nilMessage stands for a nil message, since no bytes at all mean an empty one.
// No message encodes like this: field numbers start at 1.
const nilMessage = "\x00"

type messageCodec[M proto.Message] struct {
	typ  protoreflect.MessageType
	name string
}

func (c messageCodec[M]) Name() string { return c.name }

func (c messageCodec[M]) Append(dst []byte, m *M) ([]byte, error) {
	if !(*m).ProtoReflect().IsValid() {
		return append(dst, nilMessage...), nil
	}
	return proto.MarshalOptions{}.MarshalAppend(dst, *m)
}

func (c messageCodec[M]) Decode(data []byte, m *M) error {
	if string(data) == nilMessage {
		return nil
	}
	*m = c.typ.New().Interface().(M)
	return proto.Unmarshal(data, *m)
}

func (c messageCodec[M]) Clone(m *M) M { return proto.CloneOf(*m) }

// describe writes a message's schema. The Go struct does not show all of it:
// the members of a oneof hide behind an interface.
func describe(w io.Writer, m protoreflect.MessageDescriptor, seen map[protoreflect.FullName]bool) {
	fmt.Fprintf(w, "%s{", m.FullName())
	if !seen[m.FullName()] {
		seen[m.FullName()] = true
		for i := range m.Fields().Len() {
			f := m.Fields().Get(i)
			fmt.Fprintf(w, "%d %s %d %d;", f.Number(), f.Name(), f.Cardinality(), f.Kind())
			if f.Message() != nil {
				describe(w, f.Message(), seen)
			}
		}
	}
	fmt.Fprint(w, "}")
}
