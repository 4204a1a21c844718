package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/google/uuid"
)

const keyPrefix = "product:"

// A keyType describes the keys of type K, each of which stands for an id.
type keyType[K comparable] struct {
	of func(id int) K
	id func(K) (int, error)
	// format and parse serve the contenders that take only strings.
	format func(K) string
	parse  func(string) (K, error)
}

func (kt keyType[K]) first(n int) []K {
	keys := make([]K, n)
	for id := range keys {
		keys[id] = kt.of(id)
	}
	return keys
}

var stringKeys = keyType[string]{
	of: func(id int) string { return fmt.Sprintf("%s%07d", keyPrefix, id) },
	id: func(key string) (int, error) { return strconv.Atoi(key[len(keyPrefix):]) },
}

var intKeys = keyType[int64]{
	of:     func(id int) int64 { return int64(id) },
	id:     func(key int64) (int, error) { return int(key), nil },
	format: func(key int64) string { return keyPrefix + strconv.FormatInt(key, 10) },
	parse:  func(text string) (int64, error) { return strconv.ParseInt(text[len(keyPrefix):], 10, 64) },
}

var uuidKeys = keyType[uuid.UUID]{
	of: func(id int) (key uuid.UUID) {
		rng := rand.NewPCG(1, uint64(id))
		binary.BigEndian.PutUint64(key[4:], rng.Uint64())
		binary.BigEndian.PutUint32(key[12:], uint32(rng.Uint64()))
		binary.BigEndian.PutUint32(key[:], uint32(id))
		return key
	},
	id:     func(key uuid.UUID) (int, error) { return int(binary.BigEndian.Uint32(key[:])), nil },
	format: func(key uuid.UUID) string { return keyPrefix + key.String() },
	parse:  func(text string) (uuid.UUID, error) { return uuid.Parse(text[len(keyPrefix):]) },
}

// byText opens a contender that takes only strings. Other keys are formatted
// on each read, as its users must.
func byText[K comparable, V any](open opener[string, V]) opener[K, V] {
	if direct, ok := any(open).(opener[K, V]); ok {
		return direct
	}
	return func(s setup[K, V]) (cache[K, V], error) {
		load := func(ctx context.Context, text string) (v V, err error) {
			key, err := s.keys.parse(text)
			if err != nil {
				return v, err
			}
			return s.load(ctx, key)
		}
		c, err := open(setup[string, V]{settings: s.settings, load: load, isolate: s.isolate})
		return &formatting[K, V]{c, s.keys.format}, err
	}
}

type formatting[K comparable, V any] struct {
	cache[string, V]
	format func(K) string
}

func (f *formatting[K, V]) Get(ctx context.Context, key K, dst *V) error {
	return f.cache.Get(ctx, f.format(key), dst)
}
