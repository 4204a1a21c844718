package tiered

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unsafe"
)

// MaxKeySize is the greatest length of a key's text, in bytes.
const MaxKeySize = 4 << 10

var keyEscaper = strings.NewReplacer(`\`, `\\`, `:`, `\:`)

// JoinKey joins parts with ':', for use in [Config.Key]. It puts '\' before each
// ':' and '\' within a part, so that different parts never give the same key.
func JoinKey(parts ...string) string {
	var b strings.Builder
	for i, part := range parts {
		if i > 0 {
			b.WriteByte(':')
		}
		b.WriteString(keyEscaper.Replace(part))
	}
	return b.String()
}

func keyTooLong(text string) error {
	return fmt.Errorf("a key of %d bytes is over the limit of %d", len(text), MaxKeySize)
}

// A namer returns a key's name: its Redis key, by which every tier knows it.
type namer[K comparable] func(K) (string, error)

func newNamer[K comparable](prefix string, custom func(K) string) (namer[K], error) {
	t := reflect.TypeFor[K]()
	if err := checkKeyType(t); err != nil {
		return nil, err
	}
	checked := func(text string) (string, error) {
		if len(text) > MaxKeySize {
			return "", keyTooLong(text)
		}
		return prefix + text, nil
	}
	switch zero := reflect.Zero(t); {
	case custom != nil:
		return func(key K) (string, error) { return checked(custom(key)) }, nil
	case t.Kind() == reflect.String:
		return func(key K) (string, error) { return checked(*(*string)(unsafe.Pointer(&key))) }, nil
	case zero.CanInt():
		return func(key K) (string, error) {
			var digits [20]byte
			return prefix + string(strconv.AppendInt(digits[:0], reflect.ValueOf(key).Int(), 10)), nil
		}, nil
	case zero.CanUint():
		return func(key K) (string, error) {
			var digits [20]byte
			return prefix + string(strconv.AppendUint(digits[:0], reflect.ValueOf(key).Uint(), 10)), nil
		}, nil
	case hasOwnText(t):
		return func(key K) (string, error) {
			text, err := any(&key).(encoding.TextMarshaler).MarshalText()
			if err != nil {
				return "", fmt.Errorf("making the text of a key: %w", err)
			}
			return checked(string(text))
		}, nil
	}
	return nil, fmt.Errorf("setting Key is required, since %v is not a string or an integer and has no text form of its own", t)
}

func hasText(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

// hasOwnText rejects a text form that may be promoted from an embedded field,
// since it would leave the other fields out of the key.
func hasOwnText(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return hasText(t)
	}
	for field := range t.Fields() {
		if field.Anonymous && hasText(field.Type) && (t.NumField() > 1 || !hasOwnText(field.Type)) {
			return false
		}
	}
	return hasText(t)
}

// checkKeyType refuses keys that == does not compare by content. Memory finds
// entries with ==, so a reused pointer would find the value of its old content.
func checkKeyType(t reflect.Type) error {
	switch t.Kind() {
	case reflect.Pointer, reflect.Interface, reflect.Chan, reflect.UnsafePointer:
		return errors.New("keys must be plain values, but the key type holds " + t.String())
	case reflect.Float32, reflect.Float64, reflect.Complex64, reflect.Complex128:
		return errors.New("keys must not hold a " + t.String() + ", since NaN equals nothing and 0 equals -0; use its text or an integer")
	case reflect.Array:
		return checkKeyType(t.Elem())
	case reflect.Struct:
		if hasOwnText(t) { // such as time.Time, whose pointer is to something immutable
			return nil
		}
		for field := range t.Fields() {
			if err := checkKeyType(field.Type); err != nil {
				return err
			}
		}
	}
	return nil
}
