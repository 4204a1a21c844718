package l2

import (
	"bytes"
	"reflect"
	"testing"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
)

func sampleRecord() Record {
	return Record{
		Kind: Value, Shape: 1, Epoch: 2, Seq: 3, Born: 4, RefreshAfter: 5, Life: 6,
		Tags: "tag1tag2", Payload: []byte("payload"),
	}
}

func TestEnvelopeRoundTrip(t *testing.T) {
	record, lease := sampleRecord(), Lease{Token: 7, Deadline: 8, Seq: 9}
	sealed := record.Seal("key")
	for name, test := range map[string]struct {
		stored []byte
		lease  Lease
		record Record
	}{
		"record": {sealed, Lease{}, record},
		"lease":  {lease.seal(), lease, Record{}},
		"both":   {append(lease.seal(), sealed[leaseStart:]...), lease, record},
	} {
		if env := Parse("key", string(test.stored)); env.Lease != test.lease || !reflect.DeepEqual(env.Record, test.record) {
			t.Errorf("%s: got %+v", name, env)
		}
	}
}

func TestAnyDamageLosesTheRecord(t *testing.T) {
	record := sampleRecord()
	sealed := record.Seal("key")
	for i := range sealed {
		flipped := bytes.Clone(sealed)
		flipped[i] ^= 1
		if Parse("key", string(flipped)).Record.Kind != None || Parse("key", string(sealed[:i])).Record.Kind != None {
			t.Errorf("damage at byte %d went unnoticed", i)
		}
	}
}

func FuzzParse(f *testing.F) {
	record := sampleRecord()
	sealed := record.Seal("key")
	f.Add(sealed)
	f.Add(append(Lease{Token: 1}.seal(), sealed[leaseStart:]...))
	f.Fuzz(func(t *testing.T, stored []byte) {
		check := func(stored []byte) {
			env := Parse("key", string(stored))
			if env.Record.Kind != None && !bytes.Equal(env.Record.Seal("key")[leaseStart:], stored[env.recordAt:]) {
				t.Fatalf("%q was read as %+v", stored, env)
			}
		}
		check(stored)
		// With the checksum mended, the fuzzer reaches the code behind it.
		check(append(appendWords([]byte(magic+"\x00"), checksum("key", stored)), stored...))
	})
}

func TestClockErrsEarly(t *testing.T) {
	// Redis reads 5,000 s at a true local time of 1.2 s for one process, and 7.9 s for another.
	var writer, reader Clock
	writer.Observe(5_000e6, time.Second, 1300*time.Millisecond)
	reader.Observe(5_000e6, 7500*time.Millisecond, 8*time.Second)

	got, exact := reader.Local(writer.Shared(10*time.Second)), 16700*time.Millisecond
	if got > exact || got < exact-800*time.Millisecond {
		t.Fatalf("an expiry due at %v arrived as %v", exact, got)
	}
	if far := reader.Local(1 << 62); far != clock.Never {
		t.Fatalf("a time far ahead became %v", far)
	}
}
