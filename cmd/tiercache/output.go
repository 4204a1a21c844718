package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"
)

// print writes a result: its String, or with --json its fields.
func (a *app) print(result fmt.Stringer) error {
	if a.json {
		return writeJSON(a.stdout, result)
	}
	_, err := fmt.Fprintln(harmless{a.stdout}, result)
	return err
}

func (a *app) printError(message string, code int) {
	message = strings.TrimPrefix(message, "tiercache: ")
	if a.json {
		_ = writeJSON(a.stderr, map[string]any{"error": message, "code": code}) // there is nowhere else to say so
		return
	}
	fmt.Fprintln(harmless{a.stderr}, "tiercache:", strings.ReplaceAll(strings.TrimSpace(message), "\t", "  "))
}

func writeJSON(w io.Writer, v any) error {
	enc := json.NewEncoder(harmless{w})
	enc.SetEscapeHTML(false)
	return enc.Encode(v)
}

// logger is for the commands that keep running.
func (a *app) logger() *slog.Logger {
	if a.json {
		return slog.New(slog.NewJSONHandler(harmless{a.stderr}, nil))
	}
	return slog.New(slog.NewTextHandler(harmless{a.stderr}, nil))
}

// harmless writes whatever could steer a terminal as a \u escape, which leaves
// the meaning of compact JSON unchanged. Each Write must hold whole runes.
type harmless struct{ io.Writer }

func (h harmless) Write(p []byte) (int, error) {
	out := make([]byte, 0, len(p))
	for _, r := range string(p) {
		if r == '\n' || strconv.IsPrint(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	if _, err := h.Writer.Write(out); err != nil {
		return 0, err
	}
	return len(p), nil
}

// A name is a key, a tag or a cache's name, and may hold any bytes. It is shown as
// it is where that is safe and unambiguous, and otherwise as a Go string literal.
type name string

func (n name) String() string {
	quoted := strconv.Quote(string(n))
	if n == "" || strings.Contains(string(n), " ") || quoted[1:len(quoted)-1] != string(n) {
		return quoted
	}
	return string(n)
}

// MarshalText is for JSON, which has escapes of its own for all but invalid UTF-8.
func (n name) MarshalText() ([]byte, error) {
	if !utf8.ValidString(string(n)) || strings.HasPrefix(string(n), `"`) {
		return strconv.AppendQuote(nil, string(n)), nil
	}
	return []byte(n), nil
}

const quotedUsage = `read keys and tags that start with " as Go string literals, as this program prints them`

// unquote undoes, in place, the quoting of names.
func unquote(names []string) error {
	for i, text := range names {
		if !strings.HasPrefix(text, `"`) {
			continue
		}
		var err error
		if names[i], err = strconv.Unquote(text); err != nil {
			return usagef("%s is not a Go string literal", text)
		}
	}
	return nil
}

// A span is a duration that people read with a unit, and JSON has in seconds.
type span time.Duration

func (s span) String() string {
	d := time.Duration(s)
	if d.Abs() < time.Second {
		return d.Round(time.Microsecond).String()
	}
	return d.Round(time.Millisecond).String()
}

func (s span) MarshalJSON() ([]byte, error) { return json.Marshal(time.Duration(s).Seconds()) }

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
