package invalidate

import (
	"slices"
	"strconv"
	"testing"

	"github.com/tiercache/tiercache/l2"
)

func TestFullBacklogCollapsesItsLargestCache(t *testing.T) {
	store := &l2.Store{Options: l2.Options{Prefix: "tc"}}
	var b backlog
	small := Target{Key, "tc:small:k"}
	b.add(store, []Target{small, small})
	for i := range 400_000 {
		b.add(store, []Target{{Key, "tc:large:" + strconv.Itoa(i)}})
		if b.bytes > backlogBytes {
			t.Fatalf("the backlog holds %d bytes", b.bytes)
		}
	}

	targets := b.appendTo(nil)
	if b.count != 2 || len(targets) != 2 || !slices.Contains(targets, small) || !slices.Contains(targets, Target{Cache, "large"}) {
		t.Fatalf("the backlog counts %d, and holds %d targets", b.count, len(targets))
	}
	if !b.hasKey("large", "tc:large:any") || b.hasKey("small", "tc:small:other") {
		t.Fatal("hasKey disagrees with the targets")
	}
}
