package codec

import (
	"errors"
	"fmt"
	"reflect"
	"unsafe"
)

const (
	// maxDepth bounds the nesting of recursive types and interfaces.
	maxDepth = 2000
	// maxSteps bounds the walk of a value whose shared pointers make it
	// exponentially larger than the memory it takes.
	maxSteps = 4 * MaxSize
)

var (
	errTooDeep    = errors.New("value is cyclic or nested too deeply")
	errTooComplex = errors.New("value has too many parts")
)

// markChecked finds the types whose values can be unfit although the type
// itself passed vet, so that all the others are encoded without a check.
func (n *node) markChecked(seen map[*node]bool) bool {
	if seen[n] {
		return n.checked
	}
	seen[n] = true
	n.checked = true // what a descendant finds if it leads back here
	checked := n.kind == reflect.Interface || n.family == familyJSON && jsonMayAlter(n)
	for child := range n.children {
		checked = child.markChecked(seen) || checked
	}
	n.checked = checked
	return checked
}

// check returns an error for a value that would overflow the codec's stack,
// which no recover survives, or that would come back altered.
func check(n *node, p unsafe.Pointer) error {
	var c checker
	return c.check(n, p, 0, n.family != familyCustom)
}

type checker struct{ steps int }

// check looks only at depth unless strict, which ends where the user's own
// marshalling begins.
func (c *checker) check(n *node, p unsafe.Pointer, depth int, strict bool) error {
	if !n.checked {
		return nil
	}
	if depth++; depth > maxDepth {
		return errTooDeep
	}
	if c.steps++; c.steps > maxSteps {
		return errTooComplex
	}
	if n.nilable() && isNil(p) {
		return nil
	}
	strict = strict && n.method == nil
	if strict && n.family == familyJSON {
		if err := checkJSON(n, p); err != nil {
			return err
		}
	}

	switch n.kind {
	case reflect.Pointer:
		return c.check(n.elem, *word(p), depth, strict)
	case reflect.Interface:
		held := n.held(p)
		if strict && n.family == familyMsgpack && anyIndex(held.typ) < 0 {
			return errHeld(held.typ)
		}
		if held.checked {
			return c.check(held, n.unbox(p), depth, strict)
		}
	case reflect.Slice, reflect.Array:
		data, length := n.elems(p)
		for i := range length {
			if err := c.check(n.elem, n.elem.index(data, i), depth, strict); err != nil {
				return err
			}
		}
	case reflect.Map:
		return c.checkMap(n, p, depth, strict)
	case reflect.Struct:
		for i := range n.fields {
			f := &n.fields[i]
			if !f.visible() {
				continue
			}
			switch err := c.check(f.node, f.in(p), depth, strict); {
			case err == nil:
			case errors.Is(err, errTooDeep), errors.Is(err, errTooComplex): // the path would be endless
				return err
			default:
				return fmt.Errorf("%s: %w", f.decl.Name, err)
			}
		}
	}
	return nil
}

func (c *checker) checkMap(n *node, p unsafe.Pointer, depth int, strict bool) error {
	for k, e := range n.entries(p) {
		if err := c.check(n.key, k, depth, strict); err != nil {
			return err
		}
		if err := c.check(n.elem, e, depth, strict); err != nil {
			return err
		}
	}
	return nil
}

func errHeld(t reflect.Type) error {
	return fmt.Errorf("an interface holds a %v, which would not come back as one; use a concrete type", t)
}
