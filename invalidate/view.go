package invalidate

import (
	"strconv"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/tiercache/tiercache/l2"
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
}

func newView(epoch uint64) *View {
	return &View{Epoch: epoch, cleared: xsync.NewMap[string, uint64]()}
}

// Seq returns the highest number known to have been given out.
func (v *View) Seq() uint64 { return v.seq.Load() }

// Admits reports whether no mark or change of epoch has invalidated a record
// of the named cache.
func (v *View) Admits(cache string, r *l2.Record) bool {
	return r.Epoch == v.Epoch && !v.ClearedSince(cache, r.Seq)
}

// ClearedSince reports whether the named cache was cleared after number seq.
func (v *View) ClearedSince(cache string, seq uint64) bool {
	mark, _ := v.cleared.Load(cache)
	return mark > seq
}

// note records that message seq invalidated the targets.
func (v *View) note(seq uint64, targets ...Target) {
	// The counter first: a load that began between the two would be born invalid.
	v.seq.Store(max(seq, v.Seq()))
	for _, t := range targets {
		if t.Kind == Cache && !v.ClearedSince(t.Name, seq) {
			v.cleared.Store(t.Name, seq)
		}
	}
}

// restore reads marks as the poll returns them: fields and values in turn.
func (v *View) restore(marks []string) {
	for i := 0; i+1 < len(marks); i += 2 {
		if field := marks[i]; field != "" && Kind(field[0]) == Cache {
			seq, _ := strconv.ParseUint(marks[i+1], 10, 64)
			v.note(seq, Target{Cache, field[1:]})
		}
	}
}
