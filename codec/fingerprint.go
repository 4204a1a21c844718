package codec

import (
	"fmt"
	"io"
	"reflect"

	"github.com/cespare/xxhash/v2"
)

func fingerprint(codec, version string, root *node) uint64 {
	h := xxhash.New()
	fmt.Fprintf(h, "%q %q ", codec, version)
	describe(h, root, map[*node]int{})
	return h.Sum64()
}

// describe writes the shape of a type. Types that may be recursive are numbered
// as they are met, so that they need no name to refer to themselves.
func describe(w io.Writer, n *node, seen map[*node]int) {
	if number, ok := seen[n]; ok {
		fmt.Fprintf(w, "#%d", number)
		return
	}
	if n.checked && (n.elem != nil || n.fields != nil) {
		seen[n] = len(seen)
	}

	switch {
	case n.isTime:
		fmt.Fprint(w, "time")
		return
	case n.method != nil:
		// Here the format is the type's code, for which only its name can stand.
		fmt.Fprintf(w, "%s by %s ", fullName(n.typ), n.method.name())
	case n.trust != untrusted:
		fmt.Fprint(w, fullName(n.typ))
	}
	if n.trust != untrusted {
		return // its fields change between releases, but its format does not
	}

	fmt.Fprintf(w, "%v(", n.kind)
	if n.kind == reflect.Array {
		fmt.Fprintf(w, "%d ", n.typ.Len())
	}
	for _, part := range []*node{n.key, n.elem} {
		if part != nil {
			describe(w, part, seen)
		}
	}
	for _, f := range n.fields {
		if f.omitted {
			continue
		}
		// An embedded field is named after its type, which is free to change.
		if !f.decl.Anonymous {
			fmt.Fprint(w, f.decl.Name)
		}
		fmt.Fprintf(w, " %q ", f.decl.Tag)
		if f.visible() || f.flat {
			describe(w, f.node, seen)
		} else {
			fmt.Fprint(w, f.typ) // its shape may lead into the whole of some library
		}
		fmt.Fprint(w, ";")
	}
	fmt.Fprint(w, ")")
}
