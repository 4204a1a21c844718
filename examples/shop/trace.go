package main

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
)

const maxLine = 64 << 10

// A trace is a sequence of requests. Its keys may be any text: each distinct
// one stands for a product, numbered from 1 in order of appearance.
type trace struct {
	ids      []int
	products int
}

func openTrace(ctx context.Context, path string) (*trace, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })() // Ctrl-C ends a long read

	t, err := readTrace(file)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

// readTrace reads one key per line, from plain text or gzip.
func readTrace(r io.Reader) (*trace, error) {
	text, err := decompress(r)
	if err != nil {
		return nil, explain(err)
	}
	if startsWith(text, "\xff\xfe") || startsWith(text, "\xfe\xff") {
		return nil, errors.New("the file is UTF-16; save it as UTF-8")
	}

	var t trace
	idOf := make(map[string]int)
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxLine)
	lines.Split(scanLines)
	n := 1
	for ; lines.Scan(); n++ {
		key := strings.TrimFunc(lines.Text(), isPadding)
		if strings.ContainsRune(key, 0) {
			return nil, fmt.Errorf("line %d has a NUL byte, so the file is UTF-16 or not text; save it as UTF-8", n)
		}
		if key == "" {
			continue
		}
		if idOf[key] == 0 {
			t.products++
			idOf[key] = t.products
		}
		t.ids = append(t.ids, idOf[key])
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("line %d is longer than %d KiB; a trace has one key per line", n, maxLine>>10)
	case err != nil:
		return nil, explain(err)
	case len(t.ids) == 0:
		return nil, errors.New("the file is empty; a trace has one key per line")
	}
	return &t, nil
}

// decompress goes by content, since downloads and pipes lose or keep ".gz" at will.
func decompress(r io.Reader) (*bufio.Reader, error) {
	raw := bufio.NewReader(r)
	if !startsWith(raw, "\x1f\x8b") {
		return raw, nil
	}
	unzipped, err := gzip.NewReader(raw)
	if err != nil {
		return nil, err
	}
	return bufio.NewReader(unzipped), nil
}

func startsWith(r *bufio.Reader, magic string) bool {
	head, _ := r.Peek(len(magic)) // the next read meets the same error
	return string(head) == magic
}

// scanLines is [bufio.ScanLines], but a lone CR ends a line too.
func scanLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if i := bytes.IndexAny(data, "\r\n"); i >= 0 && i+1 < len(data) && data[i] == '\r' && data[i+1] != '\n' {
		return i + 1, data[:i], nil
	}
	return bufio.ScanLines(data, atEOF)
}

// isPadding takes in the byte order mark, which joined files have on inner lines too.
func isPadding(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' }

func explain(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the gzip data is truncated")
	}
	return err
}
