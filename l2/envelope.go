package l2

import (
	"encoding/binary"
	"time"
	"unsafe"

	"github.com/cespare/xxhash/v2"
)

// The layout is described in docs/format.md. lease.lua depends on the magic,
// the state, the place of the token and the size of the head.
const (
	magic = "\xc1\x01" // a byte that neither UTF-8 nor MessagePack uses, then the format version

	stateFree    = 0
	stateLeased  = 1
	stateAwaited = 2 // leased, and someone wants to hear of the lease's end

	leaseStart = len(magic) + 1
	leaseSize  = 24
	recordSize = 59 // without tags and payload

	// headSize covers a lease and the checksum of the record beside it, and so
	// tells two envelopes apart.
	headSize = leaseStart + leaseSize + 8
)

// Overhead is the size of an envelope without lease, tags and payload.
const Overhead = int64(leaseStart + recordSize)

// An Envelope is what a Redis key holds: a lease, a record, both or neither.
type Envelope struct {
	Sighting
	Record Record
}

// A Sighting is as much of an Envelope as it takes to claim its key. The zero
// Sighting is that of an absent key.
type Sighting struct {
	Lease Lease

	head     string // as stored, for a claim to compare with
	record   uint64 // its checksum, or 0 without one
	recordAt int
	size     int
}

// HasNewRecord reports whether s has a record, and another than earlier had.
func (s Sighting) HasNewRecord(earlier Sighting) bool {
	return s.record != 0 && s.record != earlier.record
}

// A Lease is the right to store the result of one load. The zero Lease is none.
type Lease struct {
	Token    uint64 // new for each load, never zero
	Deadline Time
	Seq      uint64 // the stream's counter as its holder knew it
}

// A Kind tells what a Record stands for.
type Kind byte

// The kinds of Record.
const (
	None Kind = iota
	Value
	NotFound
)

// A Record is the result of a load. The zero Record is none.
type Record struct {
	Kind     Kind
	Checksum uint64 // set by Parse and Seal
	Shape    uint64 // the fingerprint of the payload's type

	// Epoch and Seq are where the stream stood before the load began.
	Epoch, Seq uint64

	Born         Time // when the loader returned
	RefreshAfter time.Duration
	Life         time.Duration

	Tags    string // the hashes of the value's tags, four bytes each
	Payload []byte // after Parse, read-only
}

// Provisional gives r a short life, in which it is not refreshed and after which it is of no use.
func (r *Record) Provisional(life time.Duration) { r.Life, r.RefreshAfter = life, life+1 }

// IsProvisional reports whether Provisional made r so.
func (r *Record) IsProvisional() bool { return r.RefreshAfter > r.Life }

// Parse reads what is stored at key. Anything foreign or damaged gives an
// Envelope without a record, which a claim can replace.
func Parse(key, stored string) Envelope {
	var env Envelope
	env.size = len(stored)
	env.head = stored[min(len(stored), leaseStart):min(len(stored), headSize)]
	if len(stored) < leaseStart || stored[:len(magic)] != magic {
		return env
	}
	b := unsafe.Slice(unsafe.StringData(stored), len(stored)) // spares a copy of the payload
	at := leaseStart
	switch state := b[len(magic)]; {
	case state == stateFree:
	case state <= stateAwaited && len(b) >= leaseStart+leaseSize:
		env.Lease = Lease{Token: word(b, at), Deadline: Time(word(b, at+8)), Seq: word(b, at+16)}
		at += leaseSize
	default:
		return env
	}
	if env.Record = parseRecord(key, b[at:]); env.Record.Kind != None {
		env.record, env.recordAt = env.Record.Checksum, at
	}
	return env
}

func parseRecord(key string, b []byte) Record {
	if len(b) < recordSize || word(b, 0) != checksum(key, b[8:]) {
		return Record{}
	}
	r := Record{
		Checksum:     word(b, 0),
		Kind:         Kind(b[8]),
		Shape:        word(b, 9),
		Epoch:        word(b, 17),
		Seq:          word(b, 25),
		Born:         Time(word(b, 33)),
		RefreshAfter: time.Duration(word(b, 41)),
		Life:         time.Duration(word(b, 49)),
	}
	tags, rest := 4*int(binary.BigEndian.Uint16(b[57:])), b[recordSize:]
	if r.Kind != Value && r.Kind != NotFound || tags > len(rest) {
		return Record{}
	}
	r.Tags, r.Payload = string(rest[:tags]), rest[tags:]
	return r
}

// Seal returns the envelope that holds r alone at key, and sets r.Checksum.
func (r *Record) Seal(key string) []byte {
	b := make([]byte, 0, leaseStart+recordSize+len(r.Tags)+len(r.Payload))
	b = append(append(b, magic...), stateFree)
	b = append(appendWords(b, 0), byte(r.Kind))
	b = appendWords(b, r.Shape, r.Epoch, r.Seq, uint64(r.Born), uint64(r.RefreshAfter), uint64(r.Life))
	b = binary.BigEndian.AppendUint16(b, uint16(len(r.Tags)/4))
	b = append(append(b, r.Tags...), r.Payload...)

	r.Checksum = checksum(key, b[leaseStart+8:])
	binary.BigEndian.PutUint64(b[leaseStart:], r.Checksum)
	return b
}

// seal returns the envelope that holds l alone.
func (l Lease) seal() []byte {
	b := append(append(make([]byte, 0, leaseStart+leaseSize), magic...), stateLeased)
	return appendWords(b, l.Token, uint64(l.Deadline), l.Seq)
}

// checksum covers the key, so that an envelope copied from another is foreign.
func checksum(key string, record []byte) uint64 {
	return xxhash.Sum64(record) ^ xxhash.Sum64String(key)
}

func word(b []byte, at int) uint64 { return binary.BigEndian.Uint64(b[at:]) }

func appendWords(b []byte, words ...uint64) []byte {
	for _, w := range words {
		b = binary.BigEndian.AppendUint64(b, w)
	}
	return b
}
