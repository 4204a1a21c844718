package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"
	"unicode/utf8"
	"unsafe"
)

// JSON returns a codec that uses encoding/json and its struct tags. It is
// slower than [Msgpack] and fits fewer types, but people can read what it
// stores.
func JSON[V any]() Codec[V] {
	b := newBuiltin[V]("json", familyJSON)
	b.encode = func(dst []byte, v *V) ([]byte, error) {
		buf := bytes.NewBuffer(dst)
		enc := json.NewEncoder(buf)
		enc.SetEscapeHTML(false) // it would rewrite a json.RawMessage
		if err := enc.Encode(v); err != nil {
			return dst, err
		}
		return buf.Bytes()[:buf.Len()-len("\n")], nil
	}
	b.decode = func(data []byte, v *V) error { return json.Unmarshal(data, v) }
	return b
}

// jsonProblem says what encoding/json in particular would do wrong with a type.
func jsonProblem(n *node) (problem, fix string) {
	const useMsgpack = "use the msgpack codec"
	if n.method != nil {
		return "", ""
	}
	for _, m := range methods[familyJSON] {
		if declares(n.typ, m.marshaler) {
			return fmt.Sprintf("%v has %s but not its inverse", n.typ, m.name()), "add " + m.unmarshaler.Method(0).Name
		}
	}
	switch n.kind {
	case reflect.Complex64, reflect.Complex128:
		return "JSON has no complex numbers", useMsgpack
	case reflect.Map:
		if !isJSONKey(n.key.typ) {
			return fmt.Sprintf("%v cannot be the key of a JSON object", n.key.typ), useMsgpack
		}
		if t := needsAddress(n.elem); t != nil {
			return fmt.Sprintf("encoding/json skips the pointer methods of %v inside a map", t), "make the map's elements pointers"
		}
	case reflect.Struct:
		if len(n.fields) == 1 && n.fields[0].kind == reflect.Struct && marshalsJSON(n.typ) {
			return "", "" // the promoted methods cover all there is
		}
		if marshalsJSON(n.typ) {
			return fmt.Sprintf("%v inherits the marshalling of an embedded field, which would drop the rest", n.typ), "name that field"
		}
		return jsonNameProblem(n, "", map[string]string{}, map[*node]bool{})
	}
	return "", ""
}

func marshalsJSON(t reflect.Type) bool {
	return implements(t, jsonMethod.marshaler) || implements(t, textMethod.marshaler)
}

func isJSONKey(t reflect.Type) bool {
	zero := reflect.Zero(t)
	return t.Kind() == reflect.String || zero.CanInt() || zero.CanUint() ||
		t.Implements(textMethod.marshaler) && implements(t, textMethod.unmarshaler)
}

// needsAddress returns a type held by value in n that marshals itself only
// through a pointer, or nil.
func needsAddress(n *node) reflect.Type {
	if n.method != nil {
		if n.typ.Implements(n.method.marshaler) {
			return nil
		}
		return n.typ
	}
	if !n.nilable() {
		for child := range n.children {
			if t := needsAddress(child); t != nil {
				return t
			}
		}
	}
	return nil
}

// jsonNameProblem follows embedded structs as encoding/json flattens them.
// The owners map takes each JSON name to the field that has it.
func jsonNameProblem(n *node, prefix string, owners map[string]string, open map[*node]bool) (problem, fix string) {
	const rename = "give it a name in a json tag"
	open[n] = true
	defer delete(open, n)
	for _, f := range n.fields {
		if !f.visible() {
			continue
		}
		path := prefix + f.decl.Name
		name, _, _ := strings.Cut(f.decl.Tag.Get("json"), ",")
		inner := f.node
		if inner.kind == reflect.Pointer {
			inner = inner.elem
			if !f.decl.IsExported() {
				return fmt.Sprintf("encoding/json cannot allocate the embedded *%s", path), "export its type"
			}
		}
		if f.decl.Anonymous && name == "" && inner.kind == reflect.Struct {
			if open[inner] || marshalsJSON(inner.typ) {
				return fmt.Sprintf("the embedded %s would be dropped", path), rename
			}
			if problem, fix := jsonNameProblem(inner, path+".", owners, open); problem != "" {
				return problem, fix
			}
			continue
		}
		if name == "" {
			name = f.decl.Name
		}
		if other, taken := owners[name]; taken {
			return fmt.Sprintf("%s has the JSON name %q, like %s", path, name, other), rename
		}
		owners[name] = path
	}
	return "", ""
}

// jsonMayAlter reports whether checkJSON refuses some values of a type other
// than an interface.
func jsonMayAlter(n *node) bool {
	return n.isTime || n.kind == reflect.String || n.kind == reflect.Pointer && n.elem.nilable()
}

// checkJSON refuses a non-nil value that encoding/json would silently alter.
func checkJSON(n *node, p unsafe.Pointer) error {
	switch {
	case n.isTime:
		if _, offset := (*time.Time)(p).Zone(); offset%60 != 0 {
			return errors.New("JSON cannot hold a time whose offset has seconds")
		}
	case n.kind == reflect.String:
		if !utf8.ValidString(*(*string)(p)) {
			return errors.New("JSON cannot hold a string that is not valid UTF-8")
		}
	case n.kind == reflect.Pointer:
		if n.elem.nilable() && isNil(*word(p)) {
			return errors.New("JSON cannot tell a pointer to nil from a nil pointer")
		}
	case n.kind == reflect.Interface:
		held := n.value(p).Elem()
		switch held.Interface().(type) {
		case bool, float64, string:
		case []any, map[string]any:
			if held.IsNil() {
				return fmt.Errorf("JSON cannot tell a nil %v from a nil interface", held.Type())
			}
		default:
			return errHeld(held.Type())
		}
	}
	return nil
}
