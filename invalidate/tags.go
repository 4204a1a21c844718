package invalidate

import (
	"encoding/binary"

	"github.com/cespare/xxhash/v2"
)

// TagBuckets is the number of marks that all tags share. Each tag has two, and
// counts as invalidated only if both are, which keeps the marks bounded: a
// collision invalidates more, never less.
const TagBuckets = 1 << 16

const tagSize = 4

// Tags are the hashes of some tags, each the numbers of its two buckets.
type Tags string

// HashTags returns the Tags with those names.
func HashTags(names ...string) Tags {
	b := make([]byte, 0, tagSize*len(names))
	for _, name := range names {
		b = binary.BigEndian.AppendUint32(b, uint32(xxhash.Sum64String(name)))
	}
	return Tags(b)
}

// TagTarget returns the Target for the tag of that name.
func TagTarget(name string) Target { return Target{Tag, string(HashTags(name)) + name} }

// Tag returns the hash in a Target of kind Tag, and its name if that was kept.
func (t Target) Tag() (Tags, string) { return Tags(t.Name[:tagSize]), t.Name[tagSize:] }

// Buckets returns the two buckets of the first tag.
func (t Tags) Buckets() [2]uint16 {
	return [2]uint16{uint16(t[0])<<8 | uint16(t[1]), uint16(t[2])<<8 | uint16(t[3])}
}

// Any reports whether f holds for one of the tags.
func (t Tags) Any(f func(one Tags) bool) bool {
	for ; len(t) >= tagSize; t = t[tagSize:] {
		if f(t[:tagSize]) {
			return true
		}
	}
	return false
}
