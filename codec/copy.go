package codec

import (
	"maps"
	"reflect"
	"unsafe"
)

// detach turns the value at dst, a shallow copy of the one at src, into a deep
// copy. The two may be the same address. Only src is ever handed to code that
// the compiler cannot see through, which lets dst stay on the caller's stack.
func (n *node) detach(dst, src unsafe.Pointer) {
	if n.flat || n.nilable() && isNil(src) {
		return
	}
	if n.method != nil && n.trust != ownsState && (n.elem == nil || !n.elem.flat) {
		// Its state may hold cycles, or pointers whose identity matters.
		// A type that cannot repeat its own marshalling stays shared.
		if fresh, err := n.remarshal(src); err == nil {
			n.assign(dst, fresh)
		}
		return
	}

	switch n.kind {
	case reflect.Struct:
		for i := range n.fields {
			switch f := &n.fields[i]; {
			case f.flat:
			case f.omitted: // it was never checked for cycles
				f.value(f.in(dst)).SetZero()
			default:
				f.detach(f.in(dst), f.in(src))
			}
		}
	case reflect.Array:
		for i := range n.typ.Len() {
			n.elem.detach(n.elem.index(dst, i), n.elem.index(src, i))
		}
	case reflect.Pointer:
		*word(dst) = n.elem.clone(*word(src))
	case reflect.Slice:
		*(*slice)(dst) = n.cloneSlice(src)
	case reflect.Map:
		if n.cloneMap != nil {
			*word(dst) = n.cloneMap(src)
		} else {
			*word(dst) = n.cloneEntries(src)
		}
	case reflect.Interface:
		if held := n.held(src); !held.flat {
			box := n.unbox(src)
			held.detach(box, box)
			*(*any)(dst) = held.value(box).Interface() // vet admits no other interface
		}
	}
}

// assign is reflect.Value.Set without its making dst escape to the heap.
func (n *node) assign(dst, src unsafe.Pointer) {
	one := reflect.ArrayOf(1, n.typ)
	reflect.Copy(reflect.NewAt(one, dst).Elem(), reflect.NewAt(one, src).Elem())
}

func (n *node) clone(src unsafe.Pointer) unsafe.Pointer {
	dst := n.alloc()
	n.value(dst).Set(n.value(src))
	n.detach(dst, src)
	return dst
}

func (n *node) remarshal(src unsafe.Pointer) (fresh unsafe.Pointer, err error) {
	defer catch(&err)
	fresh = n.alloc()
	if n.value(src).IsZero() {
		return fresh, nil
	}
	data, err := n.marshal(src)
	if err != nil {
		return nil, err
	}
	return fresh, n.unmarshal(fresh, data)
}

func (n *node) cloneSlice(src unsafe.Pointer) slice {
	from := *(*slice)(src)
	if from.len == 0 {
		return slice{data: from.data}
	}
	to := n.makeSlice(from.len)
	switch {
	case n.elem.scalar:
		size := uintptr(from.len) * n.elem.size
		copy(unsafe.Slice((*byte)(to.data), size), unsafe.Slice((*byte)(from.data), size))
	case n.elem.kind == reflect.String:
		copy(unsafe.Slice((*string)(to.data), to.len), unsafe.Slice((*string)(from.data), from.len))
	default:
		reflect.Copy(n.value(unsafe.Pointer(&to)), n.value(src))
		for i := 0; i < to.len && !n.elem.flat; i++ {
			n.elem.detach(n.elem.index(to.data, i), n.elem.index(from.data, i))
		}
	}
	return to
}

func (n *node) cloneEntries(src unsafe.Pointer) unsafe.Pointer {
	m := reflect.MakeMapWithSize(n.typ, n.value(src).Len())
	for k, e := range n.entries(src) {
		n.elem.detach(e, e)
		m.SetMapIndex(n.key.value(k), n.elem.value(e))
	}
	return m.UnsafePointer()
}

// mapCloner returns a fast copy for the commonest map types, or nil. It copies
// the map's storage in bulk, where reflection has to hash every key again.
func mapCloner(t reflect.Type) func(unsafe.Pointer) unsafe.Pointer {
	if t.Kind() != reflect.Map {
		return nil
	}
	return mapCloners[reflect.MapOf(t.Key(), t.Elem())]
}

var mapCloners = map[reflect.Type]func(unsafe.Pointer) unsafe.Pointer{
	reflect.TypeFor[map[string]string]():   cloneMap[string, string],
	reflect.TypeFor[map[string]int]():      cloneMap[string, int],
	reflect.TypeFor[map[string]int64]():    cloneMap[string, int64],
	reflect.TypeFor[map[string]float64]():  cloneMap[string, float64],
	reflect.TypeFor[map[string]bool]():     cloneMap[string, bool],
	reflect.TypeFor[map[string]struct{}](): cloneMap[string, struct{}],
	reflect.TypeFor[map[int]int]():         cloneMap[int, int],
	reflect.TypeFor[map[int]string]():      cloneMap[int, string],
	reflect.TypeFor[map[int64]int64]():     cloneMap[int64, int64],
	reflect.TypeFor[map[int64]string]():    cloneMap[int64, string],
}

func cloneMap[K comparable, E any](src unsafe.Pointer) unsafe.Pointer {
	m := maps.Clone(*(*map[K]E)(src))
	return *word(unsafe.Pointer(&m))
}

// hidesState reports whether a type has mutable parts that only a custom codec
// knows how to copy.
func (n *node) hidesState(seen map[*node]bool) bool {
	if n.flat || n.trust == ownsState || seen[n] {
		return false
	}
	seen[n] = true
	if n.kind != reflect.Struct && n.elem == nil || n.key != nil && !n.key.flat {
		return true
	}
	for _, f := range n.fields {
		if f.private && !f.flat {
			return true
		}
	}
	for child := range n.children {
		if child.hidesState(seen) {
			return true
		}
	}
	return false
}
