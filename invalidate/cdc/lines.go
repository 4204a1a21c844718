package cdc

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
)

const (
	maxLine   = 16 << 20
	readSize  = 256 << 10
	readAhead = 8 // reads that are decoded while a delivery is under way
)

var errLongLine = fmt.Errorf("it is over the limit of %d MiB", maxLine>>20)

// Lines returns a Source that reads a Canal or Debezium message from each line of
// r. It delivers whatever has arrived, and never waits for more.
//
// A line that cannot be read is logged with its number and counts as an [Unknown]
// change. Run goes on, and at the end of r returns an error that wraps
// [ErrUnreadable]. A nil log stands for slog.Default().
//
// Run returns as soon as its context ends, but cannot interrupt a Read: close r to
// end that too. Run it only once.
func Lines(r io.Reader, log *slog.Logger) Source {
	return &lines{in: bufio.NewReaderSize(r, readSize), log: cmp.Or(log, slog.Default())}
}

type lines struct {
	in  *bufio.Reader
	log *slog.Logger
}

func (l *lines) Run(ctx context.Context, sink Sink) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reads := make(chan []Change, readAhead)
	var readErr error
	go func() {
		defer close(reads)
		readErr = l.read(ctx, reads)
	}()

	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case changes, ok := <-reads:
			if !ok {
				return readErr
			}
			for n := len(reads); n > 0 && len(changes) < maxBatch; n-- {
				changes = append(changes, <-reads...)
			}
			if err := deliver(ctx, sink, changes); err != nil {
				return err
			}
		}
	}
}

func deliver(ctx context.Context, sink Sink, changes []Change) error {
	for some := range slices.Chunk(changes, maxBatch) {
		if err := sink.Deliver(ctx, some); err != nil {
			return err
		}
	}
	return nil
}

// read decodes the input, and sends what it has before each Read, which may block.
func (l *lines) read(ctx context.Context, reads chan<- []Change) error {
	var (
		changes       []Change
		bad, firstBad int
	)
	for number := 1; ctx.Err() == nil; number++ {
		line, tooLong, readErr := l.next()
		some, err := Decode(line)
		if tooLong {
			some, err = unreadable(errLongLine)
		}
		if err != nil {
			bad, firstBad = bad+1, cmp.Or(firstBad, number)
			l.log.Error("tiercache: a message cannot be read", "line", number, "error", err)
		}
		changes = append(changes, some...)

		if len(changes) > 0 && !l.hasLine() {
			select {
			case reads <- changes:
				changes = nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		switch {
		case readErr == nil:
		case !errors.Is(readErr, io.EOF):
			return fmt.Errorf("cdc: reading line %d: %w", number, readErr)
		case bad > 0:
			return fmt.Errorf("%w at line %d (%d in all)", ErrUnreadable, firstBad, bad)
		default:
			return nil
		}
	}
	return ctx.Err()
}

// next returns a line, valid until the next call, or skips one that is too long.
func (l *lines) next() (line []byte, tooLong bool, err error) {
	for size := 0; ; {
		part, err := l.in.ReadSlice('\n')
		more := errors.Is(err, bufio.ErrBufferFull)
		if size == 0 && !more {
			return part, false, err
		}
		if size += len(part); size > maxLine {
			line = nil
		} else {
			line = append(line, part...)
		}
		if !more {
			return line, size > maxLine, err
		}
	}
}

func (l *lines) hasLine() bool {
	buffered, _ := l.in.Peek(l.in.Buffered()) // cannot fail
	return bytes.IndexByte(buffered, '\n') >= 0
}
