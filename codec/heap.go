package codec

import (
	"math/bits"
	"reflect"
	"slices"
	"sync"
	"time"
	"unsafe"
)

// A scale weighs one value.
type scale struct {
	// seen holds the addresses met in private state, which check has not
	// walked and which may therefore be cyclic.
	seen map[unsafe.Pointer]bool
}

// weigh returns the heap bytes that the value at p refers to.
func (s *scale) weigh(n *node, p unsafe.Pointer, private bool) (total uintptr) {
	switch {
	case n.scalar, n.nilable() && isNil(p):
		return 0
	case n.isTime:
		return zoneSize(*(*time.Time)(p))
	case private && n.nilable() && n.kind != reflect.Interface && s.revisits(*word(p)):
		return 0
	}

	switch n.kind {
	case reflect.String:
		return allocSize(uintptr(len(*(*string)(p))), true)
	case reflect.Struct:
		for i := range n.fields {
			f := &n.fields[i]
			total += s.weigh(f.node, f.in(p), private || !f.visible() && n.trust != ownsState)
		}
	case reflect.Pointer:
		if private && n.elem.hasLock() {
			return 0
		}
		return allocSize(n.elem.size, n.elem.scalar) + s.weigh(n.elem, *word(p), private)
	case reflect.Interface:
		held := n.held(p)
		if held.kind != reflect.Pointer && held.kind != reflect.Map {
			total = allocSize(held.size, held.scalar)
		}
		total += s.weigh(held, n.unbox(p), private)
	case reflect.Slice, reflect.Array:
		if n.kind == reflect.Slice {
			total = allocSize(uintptr((*slice)(p).cap)*n.elem.size, n.elem.scalar)
		}
		data, length := n.elems(p)
		for i := 0; i < length && !n.elem.scalar; i++ {
			total += s.weigh(n.elem, n.elem.index(data, i), private)
		}
	case reflect.Map:
		return s.weighMap(n, p, private)
	}
	return total
}

func (s *scale) revisits(p unsafe.Pointer) bool {
	if s.seen == nil {
		s.seen = map[unsafe.Pointer]bool{}
	}
	seen := s.seen[p]
	s.seen[p] = true
	return seen
}

// hasLock reports whether a struct guards itself. Behind a private pointer that
// marks shared state, such as the descriptor of a protobuf message: it is not
// the value's weight, and not safe to read.
func (n *node) hasLock() bool {
	return slices.ContainsFunc(n.fields, func(f field) bool { return f.typ.PkgPath() == "sync" })
}

// zoneSize is the cost of a decoded time's zone. Package time shares those
// that are a whole number of hours from UTC.
func zoneSize(t time.Time) uintptr {
	if _, offset := t.Zone(); offset%3600 != 0 {
		return 160
	}
	return 0
}

// weighMap follows the runtime's layout: a header, then tables of groups, each
// of eight slots and a control word, at most seven eighths full.
func (s *scale) weighMap(n *node, p unsafe.Pointer, private bool) uintptr {
	const (
		headerSize = 48
		tableSize  = 40 // with its place in the directory
		groupSlots = 8
		tableSlots = 1024
		maxInline  = 128 // a larger key or element is allocated by itself
	)
	length := uintptr(n.value(p).Len())
	total := uintptr(headerSize)
	if length == 0 {
		return total
	}

	var slot uintptr
	for _, part := range []*node{n.key, n.elem} {
		if part.size > maxInline {
			total += length * allocSize(part.size, part.scalar)
			slot += unsafe.Sizeof(p)
		} else {
			slot += max(part.size, 1)
		}
	}
	group := 8 + groupSlots*roundUp(slot, uintptr(max(n.key.typ.Align(), n.elem.typ.Align())))
	scalar := n.key.scalar && n.elem.scalar
	if length <= groupSlots {
		total += allocSize(group, scalar)
	} else {
		slots := uintptr(1) << bits.Len(uint(length*8/7-1))
		tables := max(slots/tableSlots, 1)
		total += tables * (tableSize + allocSize(slots/tables/groupSlots*group, scalar))
	}

	if !scalar {
		for k, e := range n.entries(p) {
			total += s.weigh(n.key, k, private) + s.weigh(n.elem, e, private)
		}
	}
	return total
}

const (
	maxSizeClass = 32 << 10
	pageSize     = 8 << 10
)

// sizeClasses asks the allocator for its sizes, which a grown slice reveals.
var sizeClasses = sync.OnceValue(func() []uintptr {
	classes := []uintptr{0}
	for size := 0; size < maxSizeClass; {
		size = cap(slices.Grow([]byte(nil), size+1))
		classes = append(classes, uintptr(size))
	}
	return classes
})

// allocSize returns the memory that an allocation of size bytes takes.
func allocSize(size uintptr, scalar bool) uintptr {
	if !scalar && size > 512 {
		size += 8 // a header that tells the collector its type
	}
	if size > maxSizeClass {
		return roundUp(size, pageSize)
	}
	classes := sizeClasses()
	i, _ := slices.BinarySearch(classes, size)
	return classes[i]
}

func roundUp(n, unit uintptr) uintptr { return (n + unit - 1) / unit * unit }
