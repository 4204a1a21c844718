package outbox

import (
	"reflect"
	"strings"
	"testing"

	"github.com/tiercache/tiercache/tiered"
)

func TestRowFormat(t *testing.T) {
	rows, err := encode([]tiered.Ref{{Cache: "a", Keys: []string{"1:2", ""}, All: true}, tiered.Tag("x")})
	if want := "\x01c\x01ak\x05a:1:2k\x02a:t\x01x"; err != nil || len(rows) != 1 || string(rows[0]) != want {
		t.Errorf("got %q, %v; want %q", rows, err, want)
	}
}

func TestRowsAreBounded(t *testing.T) {
	ref := tiered.Ref{Cache: "a"}
	for range 100 {
		ref.Keys = append(ref.Keys, strings.Repeat("k", tiered.MaxKeySize))
	}
	rows, _ := encode([]tiered.Ref{ref})
	keys := 0
	for _, row := range rows {
		refs, err := decode(row)
		if keys += len(refs); err != nil || len(row) > rowBytes+2*tiered.MaxKeySize {
			t.Fatalf("a row of %d bytes: %v", len(row), err)
		}
	}
	if keys != len(ref.Keys) {
		t.Errorf("the rows hold %d keys of %d", keys, len(ref.Keys))
	}
}

func FuzzDecode(f *testing.F) {
	for _, row := range []string{"", "\x02", "\x01k", "\x01k\x09a", "\x01k\x01a", "\x01c\x00", "\x01?\x00", "\x01k\x03a:\xfft\x00"} {
		f.Add([]byte(row))
	}
	f.Fuzz(func(t *testing.T, row []byte) {
		refs, err := decode(row)
		if err != nil || len(refs) == 0 || len(row) > tiered.MaxKeySize {
			return
		}
		rows, err := encode(refs)
		if err != nil {
			t.Fatal(err)
		}
		if again, err := decode(rows[0]); err != nil || !reflect.DeepEqual(again, refs) {
			t.Errorf("%v came back as %v, %v", refs, again, err)
		}
	})
}
