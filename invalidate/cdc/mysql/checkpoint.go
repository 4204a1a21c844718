package mysql

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	checkpointVersion = 1

	// saveInterval keeps a round trip off most commits, at the price of delivering
	// that much again after a crash.
	saveInterval = 200 * time.Millisecond
)

// A position is a place in a server's log.
type position struct {
	File   string `json:"file"`
	Offset uint64 `json:"offset"`
}

func (p position) String() string { return fmt.Sprintf("%s:%d", p.File, p.Offset) }

func (p position) before(q position) bool {
	// A file's number outgrows its padding after 999999.
	return cmp.Or(cmp.Compare(len(p.File), len(q.File)), cmp.Compare(p.File, q.File), cmp.Compare(p.Offset, q.Offset)) < 0
}

// A checkpoint is a transaction boundary up to which everything is delivered.
type checkpoint struct {
	Version int    `json:"version"`
	Server  string `json:"server"`
	position
	// Created tells the file from one of the same name after a reset.
	Created uint32 `json:"created"`
	// Tables has a digest of each definition known to hold at the position.
	Tables map[tableName]string `json:"tables"`
}

// A store is the place of a checkpoint.
type store struct {
	redis redis.UniversalClient
	key   string
}

// explain marks the errors that waiting for Redis will not mend.
func (s store) explain(err error) error {
	err = fmt.Errorf("the checkpoint at Redis key %q: %w", s.key, err)
	for _, prefix := range []string{"NOPERM", "NOAUTH", "WRONGPASS", "WRONGTYPE"} {
		if redis.HasErrorPrefix(err, prefix) {
			return permanentError{err}
		}
	}
	return err
}

// progress is the checkpoint of one Run. It outlives connections, and may be
// ahead of the one in Redis.
type progress struct {
	store
	log *slog.Logger

	checkpoint checkpoint
	lost       string // why there is no checkpoint
	loaded     bool
	unsaved    bool
	nextSave   time.Time
}

func (p *progress) load(ctx context.Context) error {
	if p.loaded {
		return nil
	}
	data, err := p.redis.Get(ctx, p.key).Bytes()
	switch c := &p.checkpoint; {
	case errors.Is(err, redis.Nil):
		p.lose("there is no checkpoint in the binary log yet")
	case err != nil:
		return p.explain(err)
	case json.Unmarshal(data, c) != nil || c.Version != checkpointVersion || c.File == "":
		p.lose("the checkpoint is damaged, or of another version")
	}
	p.loaded = true
	return nil
}

// lose forgets the checkpoint. The one in Redis stays until an Unknown has been
// delivered, so that a follower that crashes first finds the same fault again.
func (p *progress) lose(reason string) {
	p.checkpoint, p.lost, p.unsaved = checkpoint{}, reason, false
}

func (p *progress) advance(c checkpoint) {
	p.checkpoint, p.lost, p.unsaved = c, "", true
}

// save writes the checkpoint if that is due. An outage only postpones it.
func (p *progress) save(ctx context.Context) error {
	if !p.unsaved || time.Now().Before(p.nextSave) {
		return nil
	}
	err := p.write(ctx)
	p.unsaved, p.nextSave = err != nil, time.Now().Add(saveInterval)
	if err == nil || isPermanent(err) || ctx.Err() != nil {
		return err
	}
	p.log.Warn("tiercache: the position in the binary log is not saved yet", "error", err)
	p.nextSave = time.Now().Add(maxBackoff)
	return nil
}

func (p *progress) write(ctx context.Context) error {
	data, err := json.Marshal(p.checkpoint)
	if err != nil {
		return err
	}
	if err := p.redis.Set(ctx, p.key, data, 0).Err(); err != nil {
		return p.explain(err)
	}
	return nil
}

// close spares the next Run a replay, if Redis is at hand.
func (p *progress) close(ctx context.Context) {
	if p.unsaved {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = p.write(ctx) // The older checkpoint is as safe.
	}
}
