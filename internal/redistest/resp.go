package redistest

import (
	"bufio"
	"bytes"
	"io"
	"regexp"
	"strconv"
)

var subscribeCommand = regexp.MustCompile(`\*\d+\r\n\$\d+\r\n(?i:[ps]?subscribe)\r\n`)

// A subscribeDetector finds SUBSCRIBE and its variants in a client's stream,
// however that is split into reads.
type subscribeDetector struct{ window []byte }

func (d *subscribeDetector) scan(data []byte) bool {
	const overlap = 32 // longer than any match
	tail := d.window[max(0, len(d.window)-overlap):]
	d.window = append(append(d.window[:0], tail...), data...)
	return subscribeCommand.Match(d.window)
}

// readWholeReplies reads the replies that have begun to arrive, each to its end.
func readWholeReplies(r *bufio.Reader) ([]byte, error) {
	var buf bytes.Buffer
	for r.Buffered() > 0 && buf.Len() < chunkSize {
		if err := copyReply(&buf, r); err != nil {
			return nil, err
		}
	}
	return buf.Bytes(), nil
}

// copyReply copies one RESP2 or RESP3 value.
func copyReply(dst *bytes.Buffer, r *bufio.Reader) error {
	for pending := 1; pending > 0; pending-- {
		line, err := r.ReadBytes('\n')
		if err != nil {
			return err
		}
		dst.Write(line)
		n, err := strconv.Atoi(string(bytes.TrimSpace(line[1:])))
		if err != nil || n < 0 {
			continue // A simple value or a null: the line is all of it.
		}
		switch line[0] {
		case '$', '=', '!':
			if _, err := io.CopyN(dst, r, int64(n+len("\r\n"))); err != nil {
				return err
			}
		case '*', '>', '~':
			pending += n
		case '%':
			pending += 2 * n
		}
	}
	return nil
}
