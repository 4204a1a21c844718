package invalidate

import (
	"strconv"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/tiercache/tiercache/l2"
)

// The marks of tags are stored in pages of decimal numbers; see publish.lua.
const (
	pageBuckets = 64
	markDigits  = 16
)

// A View is what this process knows of one epoch of the stream. The counter
// serves as a clock: a record notes its reading before the load, a mark notes
// it at an invalidation, and a record older than one of its marks is invalid.
type View struct {
	// Epoch is zero until Redis has answered once.
	Epoch uint64

	// Written under Stream.mu, and only upwards.
	seq     atomic.Uint64
	cleared *xsync.Map[string, uint64]
	allTags atomic.Uint64
	tags    atomic.Pointer[[TagBuckets]atomic.Uint64] // nil until a tag is invalidated
}

func newView(epoch uint64) *View {
	return &View{Epoch: epoch, cleared: xsync.NewMap[string, uint64]()}
}

// Seq returns the highest number known to have been given out.
func (v *View) Seq() uint64 { return v.seq.Load() }

// ClearedSince reports whether the named cache was cleared after number seq.
func (v *View) ClearedSince(cache string, seq uint64) bool {
	mark, _ := v.cleared.Load(cache)
	return mark > seq
}

// Admits reports whether no mark or change of epoch has invalidated a record
// of the named cache, and none is waiting to.
func (s *Stream) Admits(cache string, r *l2.Record) bool {
	// Before the marks: a delivery sets the mark, and then forgets the target.
	if r.Tags != "" && s.deferred.hasTag(Tags(r.Tags)) {
		return false
	}
	v := s.View()
	return r.Epoch == v.Epoch && !v.ClearedSince(cache, r.Seq) && (r.Tags == "" || !v.taggedSince(Tags(r.Tags), r.Seq))
}

func (v *View) taggedSince(tags Tags, seq uint64) bool {
	marks := v.tags.Load()
	return v.allTags.Load() > seq || marks != nil && tags.Any(func(tag Tags) bool {
		b := tag.Buckets()
		return marks[b[0]].Load() > seq && marks[b[1]].Load() > seq
	})
}

// note records that message seq invalidated the targets.
func (v *View) note(seq uint64, targets ...Target) {
	// The counter first: a load that began between the two would be born invalid.
	raise(&v.seq, seq)
	for _, t := range targets {
		switch t.Kind {
		case Cache:
			if !v.ClearedSince(t.Name, seq) {
				v.cleared.Store(t.Name, seq)
			}
		case AllTags:
			raise(&v.allTags, seq)
		case Tag:
			tag, _ := t.Tag()
			for _, bucket := range tag.Buckets() {
				v.noteBucket(bucket, seq)
			}
		}
	}
}

func (v *View) noteBucket(bucket uint16, seq uint64) {
	if v.tags.Load() == nil {
		v.tags.Store(new([TagBuckets]atomic.Uint64))
	}
	raise(&v.tags.Load()[bucket], seq)
}

func raise(n *atomic.Uint64, to uint64) { n.Store(max(n.Load(), to)) }

// appendMarks appends the names by which publish.lua knows the marks of t.
func appendMarks(args []any, t Target) []any {
	switch t.Kind {
	case Cache, AllTags:
		args = append(args, string(t.Kind)+t.Name)
	case Tag:
		tag, _ := t.Tag()
		for _, bucket := range tag.Buckets() {
			args = append(args, string(Tag)+strconv.Itoa(int(bucket)))
		}
	}
	return args
}

// restore reads marks as the poll returns them: names and values in turn.
func (v *View) restore(marks []string) {
	number := func(s string) uint64 {
		n, _ := strconv.ParseUint(s, 10, 64)
		return n
	}
	for i := 0; i+1 < len(marks); i += 2 {
		name, value := marks[i], marks[i+1]
		switch {
		case name == "":
		case Kind(name[0]) != Tag:
			v.note(number(value), Target{Kind(name[0]), name[1:]})
		case len(value) == pageBuckets*markDigits:
			for at := range uint64(pageBuckets) {
				v.noteBucket(uint16(number(name[1:])*pageBuckets+at), number(value[at*markDigits:][:markDigits]))
			}
		}
	}
}
