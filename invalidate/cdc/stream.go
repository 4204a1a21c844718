package cdc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
)

const retryPause = 250 * time.Millisecond

// StreamConfig configures [RedisStream].
type StreamConfig struct {
	// Stream is the stream's key. It is required.
	Stream string

	// Group is the consumer group, which is created if need be. The default is
	// "tiercache". Its consumers share the entries, so they must have the same rules.
	Group string

	// Consumer is this process's name in the group. The default is the host's name.
	Consumer string

	// Field is the field of an entry that holds the message. The default is
	// "value", or else an entry's only field: both forms of Debezium Server.
	Field string

	// Logger hears of outages and unreadable entries. The default is slog.Default().
	Logger *slog.Logger
}

// RedisStream returns a Source that reads Canal or Debezium messages from a stream
// of Redis 7.0 or later, and acknowledges each once it is delivered. It takes over
// the entries that any consumer has left unacknowledged for 5 s.
//
// A new group, entries removed before they were delivered, and an entry that cannot
// be read each count as an [Unknown] change. Run waits through an outage.
func RedisStream(rdb redis.UniversalClient, cfg StreamConfig) (Source, error) {
	if rdb == nil {
		return nil, errors.New("cdc: the Redis client is nil")
	}
	if cfg.Stream == "" {
		return nil, errors.New("cdc: setting Stream is required")
	}
	host, _ := os.Hostname() // a shared name only makes for some repeated work
	cfg.Group = cmp.Or(cfg.Group, "tiercache")
	cfg.Consumer = cmp.Or(cfg.Consumer, host, "tiercache")
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default()).With("stream", cfg.Stream)
	return &stream{rdb: rdb, StreamConfig: cfg}, nil
}

type stream struct {
	rdb redis.UniversalClient
	StreamConfig
}

// A sinkError ends a run, whatever it wraps.
type sinkError struct{ error }

func (s *stream) Run(ctx context.Context, sink Sink) error {
	seen, away := "0-0", false
	for {
		err := s.step(ctx, sink, &seen)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if failed, ok := errors.AsType[sinkError](err); ok {
			return failed.error
		}
		switch {
		case err == nil && away:
			s.Logger.Info("tiercache: reading the stream again")
		case err == nil:
		case isLasting(err):
			return fmt.Errorf("cdc: reading the stream %q: %w", s.Stream, err)
		case !away:
			s.Logger.Warn("tiercache: cannot read the stream; retrying", "error", err)
		}
		if away = err != nil; away {
			select {
			case <-ctx.Done():
			case <-time.After(retryPause):
			}
		}
	}
}

// step handles one page, and keeps in seen how far the group is known to have come.
func (s *stream) step(ctx context.Context, sink Sink, seen *string) error {
	p, err := s.take(ctx, *seen)
	if err != nil {
		return err
	}
	if p.lost != "" {
		// This covers every entry so far, so the group may go on from the end.
		if err := sink.Deliver(ctx, []Change{{Op: Unknown, Reason: p.lost}}); err != nil {
			return sinkError{err}
		}
		if err := s.moveTo(ctx, p); err != nil {
			return err
		}
		*seen = p.position
		return nil
	}
	*seen = p.position
	if len(p.entries) == 0 {
		return s.await(ctx, p.position)
	}

	var changes []Change
	ids := make([]string, len(p.entries))
	for i, e := range p.entries {
		some, err := s.decode(e)
		if err != nil {
			s.Logger.Error("tiercache: a message cannot be read", "id", e.id, "error", err)
		}
		ids[i], changes = e.id, append(changes, some...)
		if len(changes) >= maxBatch || i == len(ids)-1 {
			if err := deliver(ctx, sink, changes); err != nil {
				return sinkError{err}
			}
			changes = nil
		}
	}
	return s.rdb.XAck(ctx, s.Stream, s.Group, ids...).Err()
}

func (s *stream) decode(e entry) ([]Change, error) {
	if len(e.fields) == 0 {
		return []Change{{Op: Unknown, Reason: "entries were removed from the stream before they were delivered"}}, nil
	}
	field := cmp.Or(s.Field, "value")
	message, ok := e.field(field)
	if !ok && s.Field == "" && len(e.fields) == 2 {
		message, ok = e.fields[1].(string)
	}
	switch {
	case !ok:
		return unreadable(fmt.Errorf("the entry has no field %q: name the message's field in the setting Field", field))
	case message == "default": // Debezium Server's tombstone
		return nil, nil
	}
	return Decode([]byte(message))
}
