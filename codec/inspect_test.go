package codec_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/tiercache/tiercache/codec"
)

func wantInspected[V any](t *testing.T, c codec.Codec[V], v V, want string) {
	t.Helper()
	typ, err := codec.Study(c, "")
	if err != nil {
		t.Fatal(err)
	}
	payload, err := typ.Encode(nil, &v)
	if err != nil {
		t.Fatal(err)
	}
	if p, err := codec.Inspect(payload); err != nil || string(p.JSON) != want || p.Codec != c.Name() {
		t.Errorf("got %s %.200s, %v; want %.200s", p.Codec, p.JSON, err, want)
	}
	if p, err := codec.Inspect(payload[:len(payload)-1]); err == nil {
		t.Errorf("a payload cut short gave %.200s", p.JSON)
	}
}

func TestInspect(t *testing.T) {
	type row struct {
		ID     uint64
		Floats []float32
		Raw    []byte
		ByID   map[[2]int]bool
		At     time.Time
		Next   *row
	}
	wantInspected(t, codec.Msgpack[row](),
		row{math.MaxUint64, []float32{0.1, float32(math.Inf(1))}, []byte{0xff}, map[[2]int]bool{{1, -2}: true}, time.Unix(5, 6).UTC(), nil},
		`[18446744073709551615,[0.1,"+Inf"],{"hex":"ff"},{"[1,-2]":true},[5,6],null]`)
	wantInspected(t, codec.JSON[map[string]int](), map[string]int{"a": 1}, `{"a":1}`)

	compressible := strings.Repeat("a", 5000)
	wantInspected(t, codec.Msgpack[string](), compressible, `"`+compressible+`"`)
}

func TestInspectRefusesDamage(t *testing.T) {
	for _, payload := range []string{
		"", "\x01", "\x01\x01\x01", "\x01\xdd\x7f\xff\xff\xff", "\x01\xdf\x7f\xff\xff\xff", "\x01\x81\x80\x01",
		"\x01" + strings.Repeat("\x91", 5000) + "\x01", "\x02{", "\x81\xff",
	} {
		if p, err := codec.Inspect([]byte(payload)); err == nil {
			t.Errorf("%.20q gave %s", payload, p.JSON)
		}
	}
}
