package cdc

import (
	"slices"
	"strings"
	"testing"

	"github.com/tiercache/tiercache/tiered"
)

// row makes a Row of names and texts by turns; the text NULL is a null.
func row(pairs ...string) Row {
	r := Row{}
	for pair := range slices.Chunk(pairs, 2) {
		r[pair[0]] = Value{Text: pair[1]}
		if pair[1] == "NULL" {
			r[pair[0]] = Value{Null: true}
		}
	}
	return r
}

func mustParse(tb testing.TB, text string) Rule {
	tb.Helper()
	r, err := ParseRule(text)
	if err != nil {
		tb.Fatal(err)
	}
	return r
}

func TestBadRules(t *testing.T) {
	for text, want := range map[string]string{
		"":                 "TABLE=CACHE:KEY",
		"=item:{id}":       "before '='",
		"a.b.c=item:{id}":  "before '='",
		"shop.*=item:{id}": "patterns",
		"items={id}":       "cache's name",
		"items=:{id}":      "cache's name",
		"items={a}:{b}":    "cache's name",
		"items=item:":      "empty",
		"items=#":          "empty",
		"items=item:{id":   "no '}'",
		"items=item:id}":   "no '{'",
		"items=item:{}":    "column's name",
		"items=item:{a}:*": "no patterns",
		"items=it\nem:1":   "control",

		"items=item:" + strings.Repeat("{a}", 9): "more than 8",
	} {
		if _, err := ParseRule(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseRule(%q): %v, want an error with %q", text, err, want)
		}
	}
}

func TestRuleNames(t *testing.T) {
	insert := func(r Row) Change { return Change{Op: Insert, After: r} }
	update := func(before, after Row) Change { return Change{Op: Update, Before: before, After: after} }
	for _, tt := range []struct {
		key     string
		change  Change
		want    []string
		unknown string
	}{
		{key: "{id}", change: insert(row("id", `a:b\`)), want: []string{`a:b\`}},
		{key: "{a}:{b}", change: insert(row("a", "x:y", "b", `\`)), want: []string{tiered.JoinKey("x:y", `\`)}},
		{key: "v2/{ID}/x", change: Change{Op: Delete, Before: row("id", "1")}, want: []string{"v2/1/x"}},
		{key: "{id}", change: update(row("id", "1"), row("id", "2")), want: []string{"1", "2"}},
		{key: "{id}", change: update(row("id", "NULL"), row("id", "")), want: []string{""}},
		{key: "{id}", change: update(nil, row("id", "2")), unknown: "old value of the column id"},
		{key: "{id!}", change: update(nil, row("id", "2")), want: []string{"2", "2"}},
		{key: "{id!}", change: Change{Op: Delete}, unknown: "column id"},
		{key: "{id}", change: Change{Op: Unknown, Reason: "why"}, unknown: "why"},
		{key: "total", change: Change{Op: Unknown}, want: []string{"total"}},
		{
			key:    "{a}:{b}",
			change: insert(Row{"a": {Text: "1", Alt: "2"}, "b": {Text: "3", Alt: "4"}}),
			want:   []string{"1:3", "1:4", "2:3", "2:4"},
		},
	} {
		r := mustParse(t, "t=c:"+tt.key)
		got, unknown := r.appendNames(nil, &tt.change)
		if !slices.Equal(got, tt.want) || !strings.Contains(unknown, tt.unknown) || (unknown == "") != (tt.unknown == "") {
			t.Errorf("%v of %v = %q, %q; want %q, %q", r, tt.change, got, unknown, tt.want, tt.unknown)
		}
	}
}

func FuzzParseRule(f *testing.F) {
	for _, seed := range []string{"items=item:{id}", "s.t=c:{a!}:{b}", "t=#x:{a}", "t=c:*"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := ParseRule(text)
		if err != nil {
			return
		}
		follower := Follower{warnings: warnings{log: discard}}
		again := mustParse(t, r.String())
		ref, ok := follower.ref(&again, []Change{{Op: Insert, Table: r.table, After: row("id", "1", "a", "2", "b", "3")}})
		if ok && ref.Check() != nil {
			t.Errorf("%q gives a bad ref: %v", text, ref.Check())
		}
	})
}
