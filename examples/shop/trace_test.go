package main

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const cleanTrace = "a\nred shoes\na\n../é?%\nred shoes\n"

func gzipped(t *testing.T, text string) string {
	t.Helper()
	var out strings.Builder
	w := gzip.NewWriter(&out)
	_, err := io.WriteString(w, text)
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestReadTrace(t *testing.T) {
	endingWith := func(end string) string { return strings.ReplaceAll(cleanTrace, "\n", end) }
	for name, file := range map[string]string{
		"clean":            cleanTrace,
		"no final newline": strings.TrimSpace(cleanTrace),
		"CRLF":             endingWith("\r\n"),
		"CR":               endingWith("\r"),
		"BOM":              "\uFEFF" + cleanTrace,
		"blank lines":      endingWith("\n\n \n"),
		"spaces":           endingWith(" \t\n  "),
		"gzip":             gzipped(t, cleanTrace),
		"gzip with a BOM":  gzipped(t, "\uFEFF"+endingWith("\r\n")),
	} {
		t.Run(name, func(t *testing.T) {
			got, err := readTrace(strings.NewReader(file))
			if err != nil {
				t.Fatal(err)
			}
			if want := []int{1, 2, 1, 3, 2}; !slices.Equal(got.ids, want) || got.products != 3 {
				t.Errorf("got %v of %d products, want %v of 3", got.ids, got.products, want)
			}
		})
	}
}

func TestReadTraceNamesTheCause(t *testing.T) {
	zipped := gzipped(t, cleanTrace)
	for _, tc := range []struct{ name, file, want string }{
		{"empty", "", "empty"},
		{"only blanks", "\uFEFF\n \r\n", "empty"},
		{"UTF-16LE", "\xff\xfea\x00\n\x00", "UTF-16"},
		{"UTF-16BE", "\xfe\xff\x00a\x00\n", "UTF-16"},
		{"UTF-16 without a BOM", "a\x00\n\x00", "UTF-16"},
		{"UTF-16 in gzip", gzipped(t, "\xff\xfea\x00"), "UTF-16"},
		{"long line", "a\r\n" + strings.Repeat("b", maxLine+1), "line 2 is longer"},
		{"gzip cut in its header", zipped[:4], "truncated"},
		{"gzip cut in its body", zipped[:len(zipped)/2], "truncated"},
		{"gzip cut in its checksum", zipped[:len(zipped)-1], "truncated"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if _, err := readTrace(strings.NewReader(tc.file)); err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got %v, want an error with %q", err, tc.want)
			}
		})
	}
}

func TestOpenMissingTrace(t *testing.T) {
	if _, err := openTrace(t.Context(), filepath.Join(t.TempDir(), "none")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want fs.ErrNotExist", err)
	}
}

func TestReplayLoadsEachKeyOnce(t *testing.T) {
	trace, err := readTrace(strings.NewReader(strings.Repeat(cleanTrace, 100)))
	if err != nil {
		t.Fatal(err)
	}
	var r replayed
	cfg := setup{products: trace.products, ttl: time.Hour}
	err = withFleet(t.Context(), newSandbox(t, ""), newCoherent, cfg, func(ctx context.Context, f *fleet) { r = measure(ctx, f, trace) })
	if err != nil {
		t.Fatal(err)
	}
	if n := len(trace.ids); r.seen != (tally{reads: n, old: n}) || r.tiers.total() != n {
		t.Errorf("%d requests saw %+v, from the tiers %+v", n, r.seen, r.tiers)
	}
	if r.queries != trace.products {
		t.Errorf("got %d queries, want %d", r.queries, trace.products)
	}
}
