package codec_test

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand"
	"net"
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"testing/quick"
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/tiercache/tiercache/codec"
)

func study[V any](t testing.TB, c codec.Codec[V]) *codec.Type[V] {
	t.Helper()
	typ, err := codec.Study(c, "")
	if err != nil {
		t.Fatal(err)
	}
	return typ
}

func encode[V any](t testing.TB, typ *codec.Type[V], v V) []byte {
	t.Helper()
	payload, err := typ.Encode(nil, &v)
	if err != nil {
		t.Fatal(err)
	}
	return payload
}

// recode also wipes the payload, which a decoded value must not notice.
func recode[V any](t testing.TB, typ *codec.Type[V], v V) (out V) {
	t.Helper()
	payload := encode(t, typ, v)
	if err := typ.Decode(payload, &out); err != nil {
		t.Fatal(err)
	}
	clear(payload)
	return out
}

func survives[V any](t *testing.T, c codec.Codec[V], values ...V) {
	t.Helper()
	typ := study(t, c)
	for _, want := range values {
		got := recode(t, typ, want)
		if !reflect.DeepEqual(got, want) {
			t.Errorf("decoded %#v, want %#v", got, want)
		}
		if dup := typ.Copy(&got); !reflect.DeepEqual(dup, want) {
			t.Errorf("copied %#v, want %#v", dup, want)
		}
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

// custom hides that a codec is one of the package's own.
type custom[V any] struct{ codec.Codec[V] }

func everyCodec[V any](t *testing.T, test func(*testing.T, codec.Codec[V])) {
	t.Run("msgpack", func(t *testing.T) { test(t, nil) })
	t.Run("json", func(t *testing.T) { test(t, codec.JSON[V]()) })
	t.Run("custom", func(t *testing.T) { test(t, custom[V]{codec.Msgpack[V]()}) })
}

type base struct{ ID int64 }

type tree struct {
	Name string
	Kids []tree
	Next *tree
}

type row struct {
	base
	At      time.Time
	Times   map[string][]*time.Time
	Deleted sql.NullTime
	Seen    sql.Null[time.Time]
	Note    sql.NullString
	UUID    uuid.UUID
	Price   decimal.Decimal
	Big     big.Int
	BigPtr  *big.Int
	Addr    netip.Addr
	IP      net.IP
	Raw     json.RawMessage
	Blob    []byte
	Grid    [2][]int16
	Tree    *tree
	Attrs   map[string]any
	Labels  map[string]string
}

var noon = time.Date(2024, 5, 6, 12, 0, 0, 789, time.FixedZone("", 5*3600+1800))

func fullRow() row {
	return row{
		base:    base{7},
		At:      noon,
		Times:   map[string][]*time.Time{"a": {new(noon.UTC()), nil, {}}, "nil": nil, "empty": {}},
		Deleted: sql.NullTime{Time: noon, Valid: true},
		Seen:    sql.Null[time.Time]{V: noon.UTC(), Valid: true},
		Note:    sql.NullString{Valid: true},
		UUID:    uuid.UUID{1, 2, 3},
		Price:   decimal.RequireFromString("-19.99"),
		Big:     *big.NewInt(1 << 40),
		BigPtr:  big.NewInt(-5),
		Addr:    netip.MustParseAddr("2001:db8::1%eth0"),
		IP:      net.ParseIP("2001:db8::2"),
		Raw:     json.RawMessage(`{"a":"<b>"}`),
		Blob:    []byte{0, 255},
		Grid:    [2][]int16{{-300}, {}},
		Tree:    &tree{Name: "root", Kids: []tree{{Next: &tree{}}}},
		Attrs:   map[string]any{"n": 1.0, "list": []any{"x", nil, map[string]any{"ok": true}}},
		Labels:  map[string]string{"k": "v"},
	}
}

func TestCommonTypesSurvive(t *testing.T) {
	everyCodec(t, func(t *testing.T, c codec.Codec[row]) { survives(t, c, fullRow()) })
}

func TestMsgpackIsExact(t *testing.T) {
	type stamped struct {
		time.Time
		Name string
	}
	type date time.Time
	survives(t, nil, row{})
	survives(t, nil, "", "\x00\xff")
	survives(t, nil, []byte(nil), []byte{}, []byte("x"))
	survives(t, nil, map[int]struct{}(nil), map[int]struct{}{}, map[int]struct{}{1: {}})
	survives(t, nil, []struct{}{{}, {}})
	survives(t, nil, nil, new(*int), new(new(3)))
	survives(t, nil, nil, new([]int), &[]int{})
	survives(t, nil, nil, new(decimal.Decimal))
	survives(t, nil, int64(math.MinInt64), math.MaxInt64)
	survives(t, nil, uint64(math.MaxUint64))
	survives(t, nil, complex64(1+2i))
	survives(t, nil, [3]byte{1, 2, 3})
	survives(t, nil, time.Time{}, time.Date(-40000, 1, 1, 0, 0, 0, 1, time.FixedZone("", -61)))
	survives(t, nil, stamped{noon, "kept"})
	survives(t, nil, date(noon))
	survives(t, nil, map[uuid.UUID]big.Int{{9}: *big.NewInt(9)})
	survives(t, nil, &url.URL{Scheme: "https", Host: "example.com", User: url.User("me")})
	survives[any](t, nil, nil, 1, int8(1), 300, noon, json.Number("1"), []string{}, []any(nil))
}

// Each of these has private state that only its own methods can store.
type (
	textual struct {
		time.Time
		note string
	}
	streamed        struct{ list []string }
	optional[T any] struct{ v *T }
)

func (x textual) MarshalText() ([]byte, error)             { return []byte(x.note), nil }
func (x *textual) UnmarshalText(b []byte) error            { x.note = string(b); return nil }
func (x streamed) EncodeMsgpack(e *msgpack.Encoder) error  { return e.Encode(x.list) }
func (x *streamed) DecodeMsgpack(d *msgpack.Decoder) error { return d.Decode(&x.list) }
func (x optional[T]) MarshalJSON() ([]byte, error)         { return json.Marshal(x.v) }
func (x *optional[T]) UnmarshalJSON(b []byte) error        { return json.Unmarshal(b, &x.v) }

func TestOwnMarshallingIsHonoured(t *testing.T) {
	survives(t, nil, textual{note: "mine, not the embedded time's"})
	survives(t, nil, streamed{[]string{"a"}})
	survives(t, nil, optional[int]{}, optional[int]{new(0)})
}

func TestRandomValuesSurvive(t *testing.T) {
	type leaf struct {
		I8 int8
		U  uint64
		F  float32
		S  string
		B  []byte
		A  [2]*uint16
	}
	type value struct {
		Leaves []leaf
		ByID   map[int32]*leaf
		Deep   map[string][][]bool
		Twice  **string
	}
	rng := rand.New(rand.NewSource(1))
	for range 50 {
		v, _ := quick.Value(reflect.TypeFor[value](), rng)
		survives(t, nil, v.Interface().(value))
	}
}

func TestUnfitValuesAreErrors(t *testing.T) {
	everyCodec(t, func(t *testing.T, c codec.Codec[row]) {
		ring, self := &tree{}, map[string]any{}
		ring.Next, self["self"] = ring, self
		for _, v := range []row{{Tree: ring}, {Attrs: self}, {Attrs: self, Blob: make([]byte, codec.MaxSize)}} {
			_, err := study(t, c).Encode(nil, &v)
			wantError(t, err, "cyclic")
		}
		_, err := study(t, c).Encode(nil, &row{Attrs: map[string]any{"x": base{}}})
		wantError(t, err, "Attrs: an interface holds a codec_test.base")
	})
	for _, v := range []any{1, "\xff", []any(nil)} {
		_, err := study(t, codec.JSON[any]()).Encode(nil, &v)
		wantError(t, err, "encoding")
	}
}

func TestWhateverDepthEncodesDecodes(t *testing.T) {
	everyCodec(t, func(t *testing.T, c codec.Codec[*tree]) {
		var list *tree
		for range 999 {
			list = &tree{Next: list}
		}
		survives(t, c, list)
		_, err := study(t, c).Encode(nil, new(&tree{Next: list}))
		wantError(t, err, "too deeply")
	})
}

func TestSizeAndCompression(t *testing.T) {
	everyCodec(t, func(t *testing.T, c codec.Codec[string]) {
		typ, long := study(t, c), strings.Repeat("tier", 5000)
		survives(t, c, long)
		if out, _ := typ.Encode([]byte("head"), &long); len(out) > 200 || !bytes.HasPrefix(out, []byte("head")) {
			t.Errorf("got %d bytes starting %q", len(out), out[:4])
		}
		out, err := typ.Encode([]byte("head"), new(strings.Repeat("x", codec.MaxSize)))
		if !errors.Is(err, codec.ErrTooLarge) || string(out) != "head" {
			t.Errorf("got %d bytes and %v", len(out), err)
		}
	})
	noise := make([]byte, 4096)
	rand.New(rand.NewSource(1)).Read(noise)
	if !bytes.HasSuffix(encode(t, study[[]byte](t, nil), noise), noise) {
		t.Error("noise was compressed")
	}
}

type panicky struct{ n int }

func (panicky) MarshalText() ([]byte, error) { panic("out") }
func (*panicky) UnmarshalText([]byte) error  { panic("in") }

func TestPanicsAreErrors(t *testing.T) {
	typ := study[panicky](t, nil)
	_, err := typ.Encode(nil, &panicky{1})
	wantError(t, err, "panic: out")
	wantError(t, typ.Decode([]byte("\x01\xc4\x00"), new(panicky)), "panic: in")
}

func rejects[V any](t *testing.T, payload, text string) {
	t.Helper()
	wantError(t, study[V](t, nil).Decode([]byte(payload), new(V)), text)
}

func TestDamagedPayloadsAreErrors(t *testing.T) {
	type nest []nest
	rejects[int](t, "", "empty")
	rejects[int](t, "\x021", "header")
	rejects[int](t, "\x01\x01\x01", "bytes left")
	rejects[int8](t, "\x01\xcd\x01\x2c", "range")
	rejects[uint64](t, "\x01\xff", "range")
	rejects[int](t, "\x81\xff\xff\xff\x7f", "larger")
	rejects[string](t, "\x01\xdb\x7f\xff\xff\xff", "EOF")
	rejects[[]int](t, "\x01\xdd\x7f\xff\xff\xff", "length")
	rejects[map[int]int](t, "\x01\xdf\x7f\xff\xff\xff", "length")
	rejects[streamed](t, "\x01\xc4\x05\xdd\x7f\xff\xff\xff", "EOF")
	rejects[nest](t, "\x01"+strings.Repeat("\x91", 1e6), "too deeply")
	rejects[nest](t, "\x01"+strings.Repeat("\xdc\x10\x00", 2000), "length")

	everyCodec(t, func(t *testing.T, c codec.Codec[row]) {
		typ := study(t, c)
		payload := encode(t, typ, fullRow())
		for n := range payload {
			var v row
			if err := typ.Decode(payload[:n], &v); err == nil || !reflect.DeepEqual(v, row{}) {
				t.Fatalf("%d of %d bytes gave %v and %v", n, len(payload), v, err)
			}
		}
	})
}

func TestPayloadIsMessagePack(t *testing.T) {
	var v any
	payload := encode(t, study[tree](t, nil), tree{Name: "a", Kids: []tree{{Name: "b"}}})
	if err := msgpack.Unmarshal(payload[1:], &v); err != nil || fmt.Sprint(v) != "[a [[b <nil> <nil>]] <nil>]" {
		t.Errorf("got %v, %v", v, err)
	}
}

func FuzzDecode(f *testing.F) {
	typ := study[row](f, nil)
	f.Add(encode(f, typ, row{}))
	f.Add(encode(f, typ, fullRow()))
	f.Add(encode(f, typ, row{Blob: make([]byte, 2000)}))
	f.Fuzz(func(t *testing.T, payload []byte) {
		var v row
		before := bytes.Clone(payload)
		if err := typ.Decode(payload, &v); err == nil {
			typ.HeapSize(&v)
			recode(t, typ, typ.Copy(&v))
		} else if strings.Contains(err.Error(), "panic") {
			t.Error(err)
		}
		if !bytes.Equal(payload, before) {
			t.Error("Decode changed its input")
		}
	})
}

// Blank has methods so small that the compiler inlines them into the wrappers
// that promote them, which must not make those look like an outer type's own.
type Blank struct{ N int }

func (Blank) MarshalText() ([]byte, error) { return nil, nil }
func (*Blank) UnmarshalText([]byte) error  { return nil }

func TestPromotedMethodsKeepSiblings(t *testing.T) {
	type byValue struct {
		Blank
		Name string
	}
	type byPointer struct {
		*Blank
		Name string
	}
	survives(t, nil, byValue{Name: "kept"})
	survives(t, nil, byPointer{Name: "kept"})
}
