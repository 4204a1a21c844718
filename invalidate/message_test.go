package invalidate

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestParseMessage(t *testing.T) {
	targets := []Target{{Key, "tc:c:a b\x00\xff"}, {Cache, "c"}, {Key, strings.Repeat("k", 5000)}}
	body := string(encodeBody(9, 0, targets))
	for text, want := range map[string]Message{
		"1 2 " + body:               {Epoch: 1, Seq: 2, Sender: 9, Targets: targets},
		"1 2 " + body[:len(body)-1]: {Epoch: 1, Seq: 2, Sender: 9, Targets: targets[:2], Opaque: true},
		"1 2 " + body + "?\x01x":    {Epoch: 1, Seq: 2, Sender: 9, Targets: targets, Opaque: true},
		"1 2 \x02" + body[1:]:       {Epoch: 1, Seq: 2, Opaque: true},
		"hello":                     {},
		"1 -2 " + body:              {},
	} {
		if got, ok := ParseMessage(text); ok != (want.Seq != 0) || !reflect.DeepEqual(got, want) {
			t.Errorf("ParseMessage(%.30q) = %.100v, %v", text, got, ok)
		}
	}
}

func FuzzParseMessage(f *testing.F) {
	f.Add("1 2 " + string(encodeBody(9, 0, []Target{{Key, "tc:c:k"}, {Cache, "c"}})))
	f.Fuzz(func(t *testing.T, text string) {
		m, _ := ParseMessage(text)
		again := parseBody(m.Epoch, m.Seq, string(encodeBody(m.Sender, m.Sent, m.Targets)))
		if again.Opaque || again.Sender != m.Sender || !slices.Equal(again.Targets, m.Targets) {
			t.Fatalf("%q was read as %v, and then as %v", text, m, again)
		}
	})
}
