// Package mysql reads changes from the binary log of MySQL or MariaDB.
//
// The server needs log_bin and binlog_format=ROW. The user needs REPLICATION
// SLAVE, REPLICATION CLIENT, and SELECT on the tables that matter.
//
// Changes are delivered at least once. Where the log does not tell which rows
// changed, or the position in it is lost, the source delivers a [cdc.Unknown].
package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/invalidate/cdc"
)

const (
	minBackoff = 50 * time.Millisecond
	maxBackoff = 5 * time.Second
)

// Config describes a source. URL and Redis are required.
type Config struct {
	// URL is mysql://user:password@host:port/database. Its parameters are tls
	// (true, false or skip-verify), and the PEM files tls-ca, tls-cert and tls-key.
	URL string
	// Redis keeps the position in the log.
	Redis redis.UniversalClient
	// CheckpointKey is where, by default "tc::binlog". Followers of different
	// servers, or with different rules, each need their own.
	CheckpointKey string
	// ServerID must differ from that of the server's other replicas. The default
	// is random.
	ServerID uint32
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

type source struct {
	endpoint endpoint
	store    store
	serverID uint32
	log      *slog.Logger
}

// New returns a source of the changes in a server's binary log. It does not
// connect until it is run.
func New(config Config) (cdc.Source, error) {
	endpoint, err := parseURL(config.URL)
	if err != nil {
		return nil, fmt.Errorf("mysql: %w", err)
	}
	if config.Redis == nil {
		return nil, errors.New("mysql: Config.Redis is required, to keep the position in the log")
	}
	return &source{
		endpoint: endpoint,
		store:    store{config.Redis, cmp.Or(config.CheckpointKey, "tc::binlog")},
		serverID: cmp.Or(config.ServerID, 1<<31|rand.Uint32()),
		log:      cmp.Or(config.Logger, slog.Default()).With("mysql", endpoint.addr),
	}, nil
}

// Run implements [cdc.Source].
func (s *source) Run(ctx context.Context, sink cdc.Sink) error {
	progress := &progress{store: s.store, log: s.log}
	defer progress.close(ctx)

	for backoff := minBackoff; ; backoff = min(2*backoff, maxBackoff) {
		began := time.Now()
		err := s.follow(ctx, sink, progress)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if isPermanent(err) {
			return fmt.Errorf("mysql: %s: %w", s.endpoint.addr, err)
		}
		if lost, ok := errors.AsType[lostError](err); ok {
			progress.lose(string(lost))
		}
		if time.Since(began) > maxBackoff {
			backoff = minBackoff
		}
		// As text, or slog prints the stack traces in go-mysql's errors.
		s.log.Warn("tiercache: the binary log was interrupted", "error", err.Error(), "retry_in", backoff)
		if err := sleep(ctx, backoff); err != nil {
			return err
		}
	}
}

// follow reads the log until something fails.
func (s *source) follow(ctx context.Context, sink cdc.Sink, progress *progress) error {
	if err := progress.load(ctx); err != nil {
		return err
	}
	server, err := openServer(ctx, s.endpoint)
	if err != nil {
		return err
	}
	defer server.close()
	if !server.mariadb && !server.gtids {
		s.log.Warn("tiercache: gtid_mode is not ON, so a key may be invalidated just before its commit is visible")
	}

	r := newReader(server, sink, progress, s.log)
	if err := r.prepare(s.endpoint.database); err != nil {
		return err
	}
	dump, err := openDump(ctx, s.endpoint, s.serverID, r.at)
	if err != nil {
		return err
	}
	defer dump.close()
	return r.read(ctx, dump)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
