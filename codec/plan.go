package codec

import (
	"iter"
	"reflect"
	"sync"
	"time"
	"unsafe"
)

// A node is the plan for one Go type as one codec family sees it. Every
// operation of this package walks nodes beside a pointer to a value of that
// type. Nodes do not change once planOf has returned.
type node struct {
	typ    reflect.Type
	kind   reflect.Kind
	size   uintptr
	family family

	key, elem *node   // of a map; elem also of a pointer, slice or array
	fields    []field // of a struct

	method   *method // the type's own marshalling, if the codec uses it
	isTime   bool
	trust    trust
	flat     bool // assignment isolates a value
	scalar   bool // holds no pointer at all, not even a string's
	checked  bool // values need a check before they are encoded
	minBytes int  // no MessagePack encoding of the type is shorter

	cloneMap func(unsafe.Pointer) unsafe.Pointer // a fast path, or nil
}

type field struct {
	*node
	decl    reflect.StructField
	omitted bool // the user left it out with a tag
	private bool // reflection-based codecs cannot reach it
}

func (f *field) visible() bool { return !f.omitted && !f.private }

func (f *field) in(p unsafe.Pointer) unsafe.Pointer { return unsafe.Add(p, f.decl.Offset) }

// trust is what is known about the private state of a well-known type.
type trust int

const (
	untrusted trust = iota
	immutable       // may be shared
	ownsState       // a tree that belongs to the value, and can be copied as memory
)

// Types are listed by name, so that none has to be linked in.
var trusted = map[string]trust{
	"time.Time":                             immutable,
	"net/netip.Addr":                        immutable,
	"net/netip.AddrPort":                    immutable,
	"net/netip.Prefix":                      immutable,
	"math/big.Int":                          ownsState,
	"math/big.Rat":                          ownsState,
	"math/big.Float":                        ownsState,
	"github.com/shopspring/decimal.Decimal": ownsState,
}

func fullName(t reflect.Type) string { return t.PkgPath() + "." + t.Name() }

var timeType = reflect.TypeFor[time.Time]()

type planKey struct {
	typ    reflect.Type
	family family
}

var plans sync.Map // planKey to *node

// planOf returns the plan for any type at all; vet says if it can be stored.
func planOf(t reflect.Type, f family) *node {
	if n, ok := plans.Load(planKey{t, f}); ok {
		return n.(*node)
	}
	p := planner{family: f, nodes: map[reflect.Type]*node{}}
	root := p.plan(t)
	// Types recur only through pointers, slices and maps. Following those
	// afterwards means a struct is always built from finished fields.
	for i := 0; i < len(p.indirect); i++ {
		n := p.indirect[i]
		n.elem = p.plan(n.typ.Elem())
		if n.kind == reflect.Map {
			n.key = p.plan(n.typ.Key())
		}
	}
	root.markChecked(map[*node]bool{})
	plans.Store(planKey{t, f}, root)
	return root
}

type planner struct {
	family   family
	nodes    map[reflect.Type]*node
	indirect []*node
}

func (p *planner) plan(t reflect.Type) *node {
	if n := p.nodes[t]; n != nil {
		return n
	}
	n := &node{
		typ: t, kind: t.Kind(), size: t.Size(), family: p.family,
		method: methodOf(t, p.family), trust: trusted[fullName(t)], minBytes: 1,
	}
	p.nodes[t] = n

	// A type defined as time.Time has its layout but none of its methods.
	if n.kind == reflect.Struct && t.ConvertibleTo(timeType) {
		n.trust = immutable
		if t == timeType || n.method == nil && p.family == familyMsgpack {
			n.isTime, n.method = true, nil
		}
	}
	if n.trust == immutable {
		n.flat = true
		return n
	}

	switch n.kind {
	case reflect.Struct:
		p.planFields(n)
	case reflect.Array:
		n.elem = p.plan(t.Elem())
		n.flat, n.scalar = n.elem.flat || n.size == 0, n.elem.scalar || n.size == 0
		n.minBytes += t.Len() * n.elem.minBytes
	case reflect.Pointer, reflect.Slice, reflect.Map:
		p.indirect = append(p.indirect, n)
		n.cloneMap = mapCloner(t)
	case reflect.String:
		n.flat = true
	case reflect.Interface, reflect.Func, reflect.Chan, reflect.UnsafePointer:
	default:
		n.flat, n.scalar = true, true
	}
	if n.method != nil {
		n.minBytes = 1
	}
	return n
}

func (p *planner) planFields(n *node) {
	n.flat, n.scalar = true, true
	for decl := range n.typ.Fields() {
		f := field{node: p.plan(decl.Type), decl: decl}
		n.flat, n.scalar = n.flat && f.flat, n.scalar && f.scalar
		if decl.Name == "_" || !decl.IsExported() && f.size == 0 {
			continue // padding and markers hold no data
		}
		promotes := decl.Anonymous && deref(decl.Type).Kind() == reflect.Struct
		f.private = !decl.IsExported() && !promotes

		notMsgpack, notJSON := decl.Tag.Get("msgpack") == "-", decl.Tag.Get("json") == "-"
		switch p.family {
		case familyMsgpack:
			f.omitted = notMsgpack
		case familyJSON:
			f.omitted = notJSON
		case familyCustom: // only the codec knows which tags it honours
			f.private = f.private || notMsgpack || notJSON
		}
		if f.visible() {
			n.minBytes += f.minBytes
		}
		n.fields = append(n.fields, f)
	}
}

func deref(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// children yields the nodes that a codec reaches directly from n.
func (n *node) children(yield func(*node) bool) {
	if n.key != nil && !yield(n.key) || n.elem != nil && !yield(n.elem) {
		return
	}
	for i := range n.fields {
		if f := &n.fields[i]; f.visible() && !yield(f.node) {
			return
		}
	}
}

// nilable reports whether the type has nil among its values.
func (n *node) nilable() bool {
	switch n.kind {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface:
		return true
	}
	return false
}

// value returns the addressable value at p.
func (n *node) value(p unsafe.Pointer) reflect.Value { return reflect.NewAt(n.typ, p).Elem() }

// alloc returns a pointer to a new zero value.
func (n *node) alloc() unsafe.Pointer { return reflect.New(n.typ).UnsafePointer() }

// word is the pointer or map at p.
func word(p unsafe.Pointer) *unsafe.Pointer { return (*unsafe.Pointer)(p) }

// isNil reports whether the value of a nilable type is nil, which in each of
// them shows in the first word.
func isNil(p unsafe.Pointer) bool { return *word(p) == nil }

// slice is the layout of every slice.
type slice struct {
	data     unsafe.Pointer
	len, cap int
}

// elems returns the start and length of the slice or array at p.
func (n *node) elems(p unsafe.Pointer) (unsafe.Pointer, int) {
	if n.kind == reflect.Array {
		return p, n.typ.Len()
	}
	s := (*slice)(p)
	return s.data, s.len
}

// index returns the address of element i in an array of n's type.
func (n *node) index(data unsafe.Pointer, i int) unsafe.Pointer {
	return unsafe.Add(data, uintptr(i)*n.size)
}

// makeSlice returns a non-nil slice of n's type.
func (n *node) makeSlice(length int) slice {
	var data unsafe.Pointer
	// The first two cases spare the header that reflect would allocate.
	switch {
	case n.elem.scalar && length > 0 && n.elem.size > 0:
		words := (uintptr(length)*n.elem.size + 7) / 8
		data = unsafe.Pointer(unsafe.SliceData(make([]uint64, words)))
	case n.elem.kind == reflect.String:
		data = unsafe.Pointer(unsafe.SliceData(make([]string, length)))
	default:
		data = reflect.MakeSlice(n.typ, length, length).UnsafePointer()
	}
	return slice{data, length, length}
}

// entries yields a copy of each key and element of the map at p. The copies
// are overwritten by the next entry.
func (n *node) entries(p unsafe.Pointer) iter.Seq2[unsafe.Pointer, unsafe.Pointer] {
	return func(yield func(k, e unsafe.Pointer) bool) {
		k, e := n.key.alloc(), n.elem.alloc()
		key, elem := n.key.value(k), n.elem.value(e)
		for it := n.value(p).MapRange(); it.Next(); {
			key.SetIterKey(it)
			elem.SetIterValue(it)
			if !yield(k, e) {
				return
			}
		}
	}
}

// held returns the plan for what the non-nil interface at p holds.
func (n *node) held(p unsafe.Pointer) *node { return planOf(n.value(p).Elem().Type(), n.family) }

// unbox returns a pointer to a shallow copy of what the interface at p holds.
func (n *node) unbox(p unsafe.Pointer) unsafe.Pointer {
	v := n.value(p).Elem()
	box := reflect.New(v.Type())
	box.Elem().Set(v)
	return box.UnsafePointer()
}
