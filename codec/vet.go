package codec

import (
	"fmt"
	"reflect"
	"slices"
)

// vet returns an error if the named codec would not restore every part of a
// value of the planned type.
func vet(root *node, codec string) error {
	v := vetter{codec: codec, seen: map[*node]bool{}}
	path := deref(root.typ).Name()
	if path == "" {
		path = "value"
	}
	return v.vet(root, path)
}

type vetter struct {
	codec string // also the key of its struct tag
	seen  map[*node]bool
}

func (v *vetter) refuse(path, problem, fix string) error {
	return fmt.Errorf("%s cannot store %s: %s; %s, or leave the field out with the tag `%s:\"-\"`",
		v.codec, path, problem, fix, v.codec)
}

func (v *vetter) vet(n *node, path string) error {
	if v.seen[n] || n.isTime {
		return nil
	}
	v.seen[n] = true
	if n.family == familyJSON {
		if problem, fix := jsonProblem(n); problem != "" {
			return v.refuse(path, problem, fix)
		}
	}
	if n.method != nil {
		return nil
	}

	switch n.kind {
	case reflect.Func, reflect.Chan, reflect.UnsafePointer:
		return v.refuse(path, fmt.Sprintf("a %v is not data", n.kind), "store what it stands for")
	case reflect.Interface:
		if n.typ.NumMethod() > 0 {
			return v.refuse(path, fmt.Sprintf("the type behind interface %v cannot be restored", n.typ), "use a concrete type")
		}
	case reflect.Pointer:
		return v.vet(n.elem, path)
	case reflect.Slice, reflect.Array:
		return v.vet(n.elem, path+"[]")
	case reflect.Map:
		if !n.key.flat {
			return v.refuse(path, fmt.Sprintf("keys of type %v may not compare equal once restored", n.key.typ), "use keys without pointers or interfaces")
		}
		if err := v.vet(n.key, path+"[key]"); err != nil {
			return err
		}
		return v.vet(n.elem, path+"[]")
	case reflect.Struct:
		return v.vetFields(n, path)
	}
	return nil
}

func (v *vetter) vetFields(n *node, path string) error {
	if n.trust == immutable {
		return v.refuse(path, fmt.Sprintf("%v has only unexported fields", n.typ), "give it MarshalText and UnmarshalText methods")
	}
	for _, f := range n.fields {
		holder, path := path, path+"."+f.decl.Name
		switch {
		case f.omitted:
		case f.private && isStandard(n.typ):
			return v.refuse(holder, fmt.Sprintf("%v has unexported fields", n.typ), "store what it stands for")
		case f.decl.Tag.Get("protogen") != "":
			return v.refuse(path, fmt.Sprintf("%v is a protobuf message", n.typ), "cache it with protocodec.New")
		case f.private:
			return v.refuse(path, "it is unexported and would be lost",
				fmt.Sprintf("export it, give %v MarshalText and UnmarshalText methods", n.typ))
		default:
			if err := v.vet(f.node, path); err != nil {
				return err
			}
		}
	}
	return nil
}

// isStandard recognises the standard types that users put in structs, and cannot change.
func isStandard(t reflect.Type) bool {
	return slices.Contains([]string{"sync", "sync/atomic", "time", "bytes", "strings", "context"}, t.PkgPath())
}
