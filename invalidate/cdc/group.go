package cdc

import (
	"context"
	_ "embed"
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	pageSize = 1000
	// abandonedAfter can be short: taking over from a consumer that is only slow
	// does no more than repeat an invalidation.
	abandonedAfter = 5 * time.Second
	// blockFor bounds how long a run outlives its context.
	blockFor = 500 * time.Millisecond
)

//go:embed stream.lua
var takeSource string

var takeScript = redis.NewScript(takeSource)

// A page is some entries of a stream, or the news that some are lost.
type page struct {
	entries  []entry
	lost     string
	position string // the group's, or after a loss the stream's end
	added    int64  // after a loss, the number of entries up to position
}

type entry struct {
	id     string
	fields []any // names and values by turns; none if the entry was removed
}

func (e entry) field(name string) (value string, ok bool) {
	for i := 0; i+1 < len(e.fields); i += 2 {
		if e.fields[i] == name {
			value, ok = e.fields[i+1].(string)
		}
	}
	return value, ok
}

func (s *stream) take(ctx context.Context, seen string) (page, error) {
	reply, err := takeScript.Run(ctx, s.rdb, []string{s.Stream},
		s.Group, s.Consumer, pageSize, abandonedAfter.Milliseconds(), seen).Slice()
	if err != nil {
		return page{}, err
	}
	if len(reply) != 4 {
		return page{}, errOldRedis
	}
	p := page{lost: reply[0].(string), position: reply[1].(string), added: reply[2].(int64)}
	for _, e := range reply[3].([]any) {
		pair := e.([]any)
		p.entries = append(p.entries, entry{pair[0].(string), pair[1].([]any)})
	}
	return p, nil
}

var errOldRedis = errors.New("the server does not count a stream's entries, as Redis does from 7.0")

// moveTo puts the group, which may not exist, at the position of p.
func (s *stream) moveTo(ctx context.Context, p page) error {
	xgroup := func(verb string, options ...any) error {
		args := append([]any{"xgroup", verb, s.Stream, s.Group, p.position, "entriesread", p.added}, options...)
		cmd := redis.NewStatusCmd(ctx, args...)
		cmd.SetFirstKeyPos(2)
		return s.rdb.Process(ctx, cmd)
	}
	err := xgroup("create", "mkstream")
	if redis.HasErrorPrefix(err, "BUSYGROUP") {
		return xgroup("setid")
	}
	return err
}

// await waits a while for an entry after position, and leaves it unread.
func (s *stream) await(ctx context.Context, position string) error {
	err := s.rdb.XRead(ctx, &redis.XReadArgs{Streams: []string{s.Stream, position}, Count: 1, Block: blockFor}).Err()
	if errors.Is(err, redis.Nil) {
		return nil
	}
	return err
}

// isLasting reports whether an error is one that waiting cannot mend.
func isLasting(err error) bool {
	if errors.Is(err, redis.ErrClosed) || errors.Is(err, errOldRedis) {
		return true
	}
	refusal, ok := errors.AsType[redis.Error](err)
	if !ok || redis.IsMaxClientsError(err) {
		return false
	}
	switch code, _, _ := strings.Cut(refusal.Error(), " "); code {
	case "ERR", "WRONGTYPE", "NOAUTH", "WRONGPASS", "NOPERM":
		return true
	}
	return false
}
