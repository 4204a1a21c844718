package codec_test

import (
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"github.com/tiercache/tiercache/codec"
)

func refusal[V any](c func() codec.Codec[V]) error {
	_, err := codec.Study(c(), "")
	return err
}

type oneWay int

func (oneWay) MarshalJSON() ([]byte, error) { return []byte(`"***"`), nil }

func TestStudyRefuses(t *testing.T) {
	type secret struct{ Items []struct{ key string } }
	type stamped struct {
		time.Time
		Name string
	}
	type twoSources struct {
		time.Time
		decimal.Decimal
	}
	type shadowed struct {
		base
		ID string
	}
	for _, tc := range []struct {
		err  error
		want string
	}{
		{refusal(codec.Msgpack[secret]), "secret.Items[].key: it is unexported"},
		{refusal(codec.Msgpack[struct{ F func() }]), "`msgpack:\"-\"`"},
		{refusal(codec.Msgpack[struct{ C chan int }]), "value.C: a chan"},
		{refusal(codec.Msgpack[struct{ S fmt.Stringer }]), "use a concrete type"},
		{refusal(codec.Msgpack[map[*int]int]), "keys of type *int"},
		{refusal(codec.JSON[secret]), "`json:\"-\"`"},
		{refusal(codec.JSON[stamped]), "would drop the rest"},
		{refusal(codec.JSON[twoSources]), "embedded Time"},
		{refusal(codec.JSON[shadowed]), `ID has the JSON name "ID", like base.ID`},
		{refusal(codec.JSON[struct{ *base }]), "cannot allocate"},
		{refusal(codec.JSON[map[string]big.Int]), "pointer methods of big.Int"},
		{refusal(codec.JSON[map[bool]int]), "key of a JSON object"},
		{refusal(codec.JSON[complex128]), "complex"},
		{refusal(codec.JSON[oneWay]), "add UnmarshalJSON"},
	} {
		wantError(t, tc.err, tc.want)
	}
}

func fingerprint[V any](t *testing.T) uint64 { return study[V](t, nil).Fingerprint() }

func TestFingerprint(t *testing.T) {
	type renamed struct {
		Name string
		Kids []renamed
		Next *renamed
	}
	if fingerprint[tree](t) != fingerprint[renamed](t) {
		t.Error("the struct's name matters")
	}
	// A change here turns every stored value into a miss.
	if got := fingerprint[row](t); got != 0xd74412c040a13de1 {
		t.Errorf("fingerprint is %#x", got)
	}

	versioned, _ := codec.Study[struct{ A, B int }](nil, "2")
	seen := map[uint64]int{}
	for i, fp := range []uint64{
		versioned.Fingerprint(),
		study(t, codec.JSON[struct{ A, B int }]()).Fingerprint(),
		fingerprint[struct{ A, B int }](t),
		fingerprint[struct{ B, A int }](t),
		fingerprint[struct{ A, B int8 }](t),
		fingerprint[struct{ A, B *int }](t),
		fingerprint[struct{ A, B [1]int }](t),
		fingerprint[struct{ A, B [2]int }](t),
		fingerprint[struct{ A, B map[int]base }](t),
		fingerprint[struct{ A, B map[int]tree }](t),
		fingerprint[struct{ A, B big.Int }](t),
		fingerprint[struct{ A, B big.Rat }](t),
		fingerprint[struct {
			A, B int `unit:"ms"`
		}](t),
	} {
		if j, ok := seen[fp]; ok {
			t.Errorf("shapes %d and %d share a fingerprint", j, i)
		}
		seen[fp] = i
	}
}

func TestBigFloatKeepsItsPrecision(t *testing.T) {
	floats, err := codec.Study[*big.Float](nil, "")
	if err != nil {
		t.Fatal(err)
	}
	third := new(big.Float).SetPrec(200).Quo(big.NewFloat(1), big.NewFloat(3))
	payload, err := floats.Encode(nil, &third)
	var got *big.Float
	if err != nil || floats.Decode(payload, &got) != nil || got.Cmp(third) != 0 || got.Prec() != 200 {
		t.Fatalf("got %v, %v", got, err)
	}
}

func TestAdoptAgreesWithDecode(t *testing.T) {
	type page struct {
		ID          int
		Title, Body string
	}
	pages, err := codec.Study[page](nil, "")
	if err != nil {
		t.Fatal(err)
	}
	for _, size := range []int{0, 100, 2000, 1 << 20} {
		want := page{70_000, "title", strings.Repeat("x", size)}
		payload, _ := pages.Encode(nil, &want)
		var got page
		if heap, err := pages.Adopt(payload, &got); err != nil || got != want || heap < int64(size) || heap > int64(2*size+64) {
			t.Errorf("a body of %d bytes gave a heap of %d, and %v", size, heap, err)
		}
		if _, err := pages.Adopt(payload[:len(payload)-1], new(page)); err == nil {
			t.Errorf("a short payload of %d bytes was adopted", size)
		}
	}
}
