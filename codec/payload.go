package codec

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/klauspost/compress/s2"
)

// MaxSize is the greatest length of a value's encoding before compression.
const MaxSize = 16 << 20

// ErrTooLarge reports a value whose encoding is longer than [MaxSize].
var ErrTooLarge = errors.New("value is larger than 16 MiB")

// A payload is a header byte, holding the codec's family and flagCompressed,
// followed by the encoding or by one S2 block of it.
const (
	flagCompressed = 0x80

	// A shorter encoding travels in one packet anyway.
	compressFrom = 1 << 10
)

// pack finishes the payload whose header is buf[start], compressing it in
// place if that saves an eighth.
func pack(buf []byte, start int) ([]byte, error) {
	data := buf[start+1:]
	if len(data) > MaxSize {
		return nil, ErrTooLarge
	}
	if len(data) < compressFrom {
		return buf, nil
	}
	block := s2.Encode(nil, data)
	if len(block) > len(data)-len(data)/8 {
		return buf, nil
	}
	buf[start] |= flagCompressed
	return append(buf[:start+1], block...), nil
}

// unpack returns the encoding inside a payload. Only the msgpack decoder is
// known neither to change nor to keep its input, so the others get a copy.
func unpack(payload []byte, f family) ([]byte, error) {
	if len(payload) == 0 {
		return nil, errors.New("empty payload")
	}
	header, data := payload[0], payload[1:]
	switch {
	case family(header&^flagCompressed) != f:
		return nil, fmt.Errorf("header %#x is not this codec's", header)
	case header&flagCompressed != 0:
		return decompress(data)
	case len(data) > MaxSize:
		return nil, ErrTooLarge
	case f == familyMsgpack:
		return data, nil
	}
	return bytes.Clone(data), nil
}

func decompress(block []byte) ([]byte, error) {
	n, err := s2.DecodedLen(block)
	if err != nil {
		return nil, err
	}
	if n > MaxSize {
		return nil, ErrTooLarge
	}
	return s2.Decode(nil, block)
}
