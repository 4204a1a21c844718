package keyfilter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/bits-and-blooms/bloom/v3"
	"github.com/cespare/xxhash/v2"

	"github.com/tiercache/tiercache/l2"
)

const (
	formatVersion = 1
	// partBytes is what can surely be sent within one timeout.
	partBytes = 1 << 20
)

// A header describes a filter. In Redis it is the payload of an envelope, whose
// lease is the right to make the next one.
type header struct {
	Epoch    uint64
	ScanSeq  uint64 // the stream's counter before the scan
	Position uint64 // the filter has every key invalidated up to this number

	ScannedAt      l2.Time
	ScanTook       time.Duration
	Keys, Capacity int

	Copy     uint64 // names the keys of its parts
	Parts    int
	Checksum uint64
}

type stored struct {
	header
	present bool
	wanted  bool // a process has asked for a fresher copy
	seen    l2.Sighting
}

func (f *Filter) headerKey() string { return f.store.Prefix + "::filter:" + f.Cache }
func (f *Filter) wantedKey() string { return f.headerKey() + ":wanted" }

func (f *Filter) partKey(h header, i int) string {
	return fmt.Sprintf("%s:%x:%d", f.headerKey(), h.Copy, i)
}

func (f *Filter) look(ctx context.Context) (stored, error) {
	ops := []l2.Op{l2.Get(f.headerKey(), 0), l2.Get(f.wantedKey(), 0)}
	f.store.Run(ctx, ops)
	env := l2.Parse(f.headerKey(), ops[0].Stored)
	s := stored{seen: env.Sighting}
	s.present = env.Record.Shape == formatVersion && json.Unmarshal(env.Record.Payload, &s.header) == nil
	s.wanted = ops[1].Stored == strconv.FormatUint(s.Copy, 10)
	return s, errors.Join(ops[0].Err, ops[1].Err)
}

func (f *Filter) askForCopy(ctx context.Context, outdated header) error {
	return f.set(ctx, f.wantedKey(), outdated.Copy, peerPatience)
}

func (f *Filter) set(ctx context.Context, key string, value any, keep time.Duration) error {
	return f.store.Call(ctx, key, l2.Command("set", key, value, "px", keep.Milliseconds()))
}

func (f *Filter) download(ctx context.Context, h header) (*bloom.BloomFilter, error) {
	var data []byte
	for i := range h.Parts {
		reply := f.store.Do(ctx, l2.Get(f.partKey(h, i), partBytes))
		if reply.Err != nil {
			return nil, reply.Err
		}
		data = append(data, reply.Stored...)
	}
	if xxhash.Sum64(data) != h.Checksum {
		return nil, errors.New("a part is missing or damaged")
	}
	bits := new(bloom.BloomFilter)
	return bits, bits.UnmarshalBinary(data)
}

// publish replaces the stored filter by the one that build returns, unless
// another process is doing so.
func (f *Filter) publish(ctx context.Context, old stored, build func(context.Context) (header, *bloom.BloomFilter, error)) error {
	key, lease := f.headerKey(), f.store.NewLease(0)
	if claim := f.store.Do(ctx, l2.Claim(key, old.seen, lease, 0)); !claim.Done {
		return claim.Err
	}
	defer f.store.Do(context.WithoutCancel(ctx), l2.Release(key, lease))
	defer f.store.Keep(key, lease)()

	h, bits, err := build(ctx)
	if err != nil {
		return err
	}
	data, err := bits.MarshalBinary()
	if err != nil {
		return err
	}
	keep := 2*f.Interval + time.Minute
	h.Copy, h.Parts, h.Checksum = rand.Uint64(), 0, xxhash.Sum64(data)
	unnamed := &h // the copy that no header names in the end
	defer func() {
		for i := range unnamed.Parts {
			f.store.Do(ctx, l2.Delete(f.partKey(*unnamed, i)))
		}
	}()
	for part := range slices.Chunk(data, partBytes) {
		if err := f.set(ctx, f.partKey(h, h.Parts), part, keep); err != nil {
			return err
		}
		h.Parts++
	}
	record := l2.Record{Kind: l2.Value, Shape: formatVersion}
	if record.Payload, err = json.Marshal(h); err != nil {
		return err
	}
	fill := f.store.Do(ctx, l2.Fill(key, lease, record.Seal(key), keep))
	if fill.Done {
		unnamed = &old.header
	}
	return fill.Err
}
