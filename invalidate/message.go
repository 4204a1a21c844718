package invalidate

import (
	"encoding/binary"
	"strconv"
	"strings"

	"github.com/tiercache/tiercache/l2"
)

// A Kind is a sort of Target.
type Kind byte

// The kinds of Target. Their values are part of the message format.
const (
	Key      Kind = 'k' // named by its Redis key
	Replaced Kind = 'r' // a Key that has its new value in Redis, and is only to be forgotten
	Cache    Kind = 'c' // all of a cache's keys, named by the cache
	Tag      Kind = 't' // see TagTarget
	AllTags  Kind = 'T' // everything that has a tag
)

// A Target is something to invalidate.
type Target struct {
	Kind Kind
	Name string
}

const (
	messageVersion = 1
	messageHeader  = 17
)

// A Message is one numbered step of the stream.
type Message struct {
	Epoch, Seq uint64
	Sender     uint64 // random, one for each Stream
	Sent       l2.Time
	Targets    []Target
	// Opaque reports that some of the message is damaged or comes from a later
	// release, so that it may invalidate more than Targets.
	Opaque bool
}

// ParseMessage reads a message from the stream's channel. It reports false for
// text that has no number, and so is no part of the stream.
func ParseMessage(text string) (Message, bool) {
	epochText, rest, _ := strings.Cut(text, " ")
	seqText, body, _ := strings.Cut(rest, " ")
	epoch, epochErr := strconv.ParseUint(epochText, 10, 64)
	seq, seqErr := strconv.ParseUint(seqText, 10, 64)
	if epochErr != nil || seqErr != nil {
		return Message{}, false
	}
	return parseBody(epoch, seq, body), true
}

func parseBody(epoch, seq uint64, body string) Message {
	m := Message{Epoch: epoch, Seq: seq}
	if len(body) < messageHeader || body[0] != messageVersion {
		m.Opaque = true
		return m
	}
	m.Sender = binary.BigEndian.Uint64([]byte(body[1:9]))
	m.Sent = l2.Time(binary.BigEndian.Uint64([]byte(body[9:messageHeader])))
	for rest := body[messageHeader:]; rest != ""; {
		size, n := binary.Uvarint([]byte(rest[1:min(len(rest), 1+binary.MaxVarintLen32)]))
		if n <= 0 || size > uint64(len(rest)-1-n) {
			m.Opaque = true
			break
		}
		target := Target{Kind(rest[0]), rest[1+n:][:size]}
		rest = rest[1+n+len(target.Name):]
		if target.valid() {
			m.Targets = append(m.Targets, target)
		} else {
			m.Opaque = true
		}
	}
	return m
}

// IsKey reports whether t names one Redis key.
func (t Target) IsKey() bool { return t.Kind == Key || t.Kind == Replaced }

func (t Target) valid() bool {
	return t.IsKey() || t.Kind == Cache || t.Kind == AllTags || t.Kind == Tag && len(t.Name) >= tagSize
}

func encodeBody(sender uint64, sent l2.Time, targets []Target) []byte {
	b := binary.BigEndian.AppendUint64([]byte{messageVersion}, sender)
	b = binary.BigEndian.AppendUint64(b, uint64(sent))
	for _, t := range targets {
		b = binary.AppendUvarint(append(b, byte(t.Kind)), uint64(len(t.Name)))
		b = append(b, t.Name...)
	}
	return b
}
