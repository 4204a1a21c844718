package outbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/tiercache/tiercache/tiered"
)

// The format is described in docs/outbox.md.
const (
	rowVersion = 1

	kindKey     = 'k' // <cache>:<key>
	kindCache   = 'c'
	kindTag     = 't'
	kindAllTags = 'T'

	// rowBytes is the size at which a row is full. It bounds a relay's memory, and
	// keeps an insert far below MySQL's max_allowed_packet.
	rowBytes = 32 << 10
)

// encode returns the rows that hold refs: usually one, and none for nothing.
func encode(refs []tiered.Ref) (rows [][]byte, err error) {
	put := func(kind byte, name string) {
		if len(rows) == 0 || len(rows[len(rows)-1]) >= rowBytes {
			rows = append(rows, []byte{rowVersion})
		}
		row := &rows[len(rows)-1]
		*row = append(binary.AppendUvarint(append(*row, kind), uint64(len(name))), name...)
	}
	for _, ref := range refs {
		if err := ref.Check(); err != nil {
			return nil, err
		}
		if ref.All {
			put(kindCache, ref.Cache)
		}
		if ref.AllTags {
			put(kindAllTags, "")
		}
		for _, key := range ref.Keys {
			if len(key) <= tiered.MaxKeySize { // a longer one was never cached
				put(kindKey, ref.Cache+":"+key)
			}
		}
		for _, tag := range ref.Tags {
			put(kindTag, tag)
		}
	}
	return rows, nil
}

// decode returns the refs in a row, each of which passes its Check.
func decode(row []byte) (refs []tiered.Ref, err error) {
	if len(row) == 0 {
		return nil, errors.New("it is empty")
	}
	if row[0] != rowVersion {
		return nil, fmt.Errorf("its format is version %d, and this release reads version %d", row[0], rowVersion)
	}
	for rest := row[1:]; len(rest) > 0; {
		size, n := binary.Uvarint(rest[1:])
		if n <= 0 || size > uint64(len(rest)-1-n) {
			return nil, errors.New("it is cut short")
		}
		kind, name := rest[0], string(rest[1+n:][:size])
		ref, err := decodeItem(kind, name)
		if err != nil {
			return nil, err
		}
		refs, rest = append(refs, ref), rest[1+n+len(name):]
	}
	return refs, nil
}

func decodeItem(kind byte, name string) (ref tiered.Ref, err error) {
	switch cache, key, found := strings.Cut(name, ":"); {
	case kind == kindKey && found:
		ref = tiered.Ref{Cache: cache, Keys: []string{key}}
	case kind == kindCache:
		ref = tiered.All(name)
	case kind == kindTag:
		ref = tiered.Tag(name)
	case kind == kindAllTags:
		ref.AllTags = true
	default:
		return ref, fmt.Errorf("it has the unknown item %q %.50q", kind, name)
	}
	return ref, ref.Check()
}
