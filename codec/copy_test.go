package codec_test

import (
	"reflect"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tiercache/tiercache/codec"
)

// product is flat, and about 250 bytes as a MessagePack map.
type product struct {
	ID                 int64
	SKU, Name, Summary string
	Brand              string
	Cents              int64
	Stock              int32
	Rating             float64
	Active             bool
	Updated            time.Time
}

type listing struct {
	Product product
	Tags    []string
	Sizes   []int32
	Attrs   map[string]string
}

var (
	kettle = product{
		4211, "KT-4211-STEEL", "Stainless steel kettle, 1.7 l",
		"Boils a litre in three minutes and switches itself off when lifted from its base.",
		"Hearth & Co", 3999, 120, 4.6, true, noon.UTC(),
	}
	kettleListing = listing{
		kettle, []string{"kitchen", "electric", "sale"}, []int32{10, 15, 17},
		map[string]string{"colour": "steel", "plug": "G", "warranty": "2 years"},
	}
)

func TestFlat(t *testing.T) {
	if !study[product](t, nil).Flat() || study[listing](t, nil).Flat() || study[streamed](t, nil).Flat() {
		t.Error("only a type without slices, maps and pointers is flat")
	}
}

func TestCopyIsolates(t *testing.T) {
	everyCodec(t, func(t *testing.T, c codec.Codec[row]) {
		typ := study(t, c)
		kept := recode(t, typ, fullRow())
		v := typ.Copy(&kept)
		*v.Times["a"][0] = time.Time{}
		v.Big.SetInt64(1)
		v.BigPtr.SetInt64(1)
		v.IP[0], v.Raw[0], v.Blob[0], v.Grid[0][0] = 1, 1, 1, 1
		v.Tree.Kids[0].Next.Name = "changed"
		v.Attrs["list"].([]any)[2].(map[string]any)["ok"] = false
		v.Labels["k"] = "changed"
		if !reflect.DeepEqual(kept, fullRow()) {
			t.Errorf("the original became %+v", kept)
		}
	})

	for _, c := range []codec.Codec[streamed]{nil, custom[streamed]{codec.Msgpack[streamed]()}} {
		kept := streamed{[]string{"a"}}
		study(t, c).Copy(&kept).list[0] = "changed"
		if kept.list[0] != "a" {
			t.Error("private state is shared")
		}
	}
}

func TestCopyDropsFieldsLeftOut(t *testing.T) {
	type child struct {
		Parent *child `msgpack:"-"`
	}
	var v child
	v.Parent = &v
	if study[child](t, nil).Copy(&v).Parent != nil {
		t.Error("a field left out was copied")
	}
}

func TestCopyAllocatesOnlyTheCopy(t *testing.T) {
	typ := study[listing](t, nil)
	if n := testing.AllocsPerRun(100, func() { typ.Copy(&kettleListing) }); n > 4 {
		t.Errorf("%v allocations for two slices and a map", n)
	}
}

func liveHeap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties pools
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func weighs[V any](t *testing.T, v V) {
	t.Helper()
	typ := study[V](t, nil)
	first := recode(t, typ, v)
	estimate := typ.HeapSize(&first)
	kept := make([]V, 2<<20/estimate+1)
	before := liveHeap()
	for i := range kept {
		kept[i] = recode(t, typ, v)
	}
	measured := (liveHeap() - before) / int64(len(kept))
	runtime.KeepAlive(kept)
	t.Logf("%T: estimated %d, measured %d", v, estimate, measured)
	if ratio := float64(measured) / float64(estimate); ratio < 0.75 || ratio > 1.25 {
		t.Errorf("%T: the heap is %.2f times the estimate", v, ratio)
	}
}

func TestHeapSizeMatchesTheHeap(t *testing.T) {
	weighs(t, kettle)
	weighs(t, kettleListing)
	weighs(t, fullRow())
	weighs(t, make([]byte, 33000))
	for _, n := range []int{9, 100, 890, 1700, 5000} {
		m := map[string]int32{}
		for i := range n {
			m["customer-"+strconv.Itoa(i)] = 1
		}
		weighs(t, m)
	}
}

func benchmark[V any](b *testing.B, v V) {
	typ := study[V](b, nil)
	payload := encode(b, typ, v)
	plain, _ := msgpack.Marshal(&v)
	b.Logf("%d bytes, %d from msgpack.Marshal", len(payload), len(plain))
	var out, zero V
	run := func(name string, f func()) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				out = zero
				f()
			}
		})
	}
	run("Encode", func() { payload, _ = typ.Encode(payload[:0], &v) })
	run("Decode", func() { _ = typ.Decode(payload, &out) })
	run("Copy", func() { out = typ.Copy(&v) })
	run("HeapSize", func() { typ.HeapSize(&v) })
	run("msgpack.Unmarshal", func() { _ = msgpack.Unmarshal(plain, &out) })
}

func BenchmarkFlat(b *testing.B)   { benchmark(b, kettle) }
func BenchmarkNested(b *testing.B) { benchmark(b, kettleListing) }
