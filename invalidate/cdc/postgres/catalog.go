package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	minVersion   = 13
	queryTimeout = 30 * time.Second
)

// A catalog is an ordinary connection, for what the stream does not tell.
type catalog struct {
	mu      sync.Mutex // held by query; setup, which runs alone, uses conn directly
	conn    *pgx.Conn
	version int // the server's major one, set by checkServer
}

func openCatalog(ctx context.Context, cfg *pgx.ConnConfig) (*catalog, error) {
	conn, err := pgx.ConnectConfig(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return &catalog{conn: conn}, nil
}

func (db *catalog) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	db.conn.Close(ctx)
}

// query returns each row as a T, whose fields are the columns in order.
func query[T any](ctx context.Context, db *catalog, sql string, args ...any) ([]T, error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	rows, _ := db.conn.Query(ctx, sql, args...) // The rows carry the error.
	return pgx.CollectRows(rows, pgx.RowToStructByPos[T])
}

// queryOne returns the first row, or nil.
func queryOne[T any](ctx context.Context, db *catalog, sql string, args ...any) (*T, error) {
	rows, err := query[T](ctx, db, sql, args...)
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	return &rows[0], nil
}

// checkServer checks the server's settings, and returns its wal_sender_timeout.
func (db *catalog) checkServer(ctx context.Context) (time.Duration, error) {
	s, err := queryOne[struct {
		Version, Senders, SenderTimeout int
		Level, Standbys, Application    string
		Standby                         bool
	}](ctx, db, `
		SELECT current_setting('server_version_num')::int / 10000, current_setting('max_wal_senders')::int, setting::int,
			current_setting('wal_level'), current_setting('synchronous_standby_names'), current_setting('application_name'),
			pg_is_in_recovery()
		FROM pg_settings WHERE name = 'wal_sender_timeout'`)
	switch {
	case err != nil:
		return 0, fmt.Errorf("read the settings: %w", err)
	case s.Version < minVersion:
		return 0, fatalf("server_version is %d, and must be %d or later", s.Version, minVersion)
	case s.Level != "logical":
		return 0, fatalf("wal_level is %s: run ALTER SYSTEM SET wal_level = logical, and restart the server", s.Level)
	case s.Senders == 0:
		return 0, fatalf("max_wal_senders is 0: raise it, and restart the server")
	case s.Standby:
		return 0, fatalf("the server is a standby: name the primary, or several hosts and target_session_attrs=primary")
	case namesStandby(s.Standbys, s.Application):
		// Commits would wait for the follower, while it waits for them in awaitVisible.
		return 0, fatalf("synchronous_standby_names is %q, which would make commits wait for this follower: "+
			"list the real standbys by name", s.Standbys)
	}
	db.version = s.Version
	return time.Duration(s.SenderTimeout) * time.Millisecond, nil
}

// namesStandby reports whether a value of synchronous_standby_names matches an application.
func namesStandby(setting, application string) bool {
	names := strings.FieldsFunc(setting, func(r rune) bool { return strings.ContainsRune(` ,()"`, r) })
	return slices.ContainsFunc(names, func(name string) bool { return name == "*" || strings.EqualFold(name, application) })
}

// awaitVisible returns once a new query sees the work of committed transactions.
//
// The stream has a commit as soon as it is on disk, but queries see it only
// later: with a synchronous standby, after that has answered. Without this wait,
// the key is invalidated, a loader reads the old row and caches it, the commit
// becomes visible, and no invalidation follows.
func (db *catalog) awaitVisible(ctx context.Context, xids []uint32) error {
	if len(xids) == 0 {
		return nil
	}
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		snapshot, err := queryOne[struct {
			Next    uint64
			Running []uint64
		}](ctx, db, `
			SELECT pg_snapshot_xmax(s)::text::bigint, ARRAY(SELECT pg_snapshot_xip(s)::text::bigint)
			FROM pg_current_snapshot() s`)
		if err != nil {
			return fmt.Errorf("take a snapshot: %w", err)
		}
		// The stream has only the low half of an ID, which wraps around.
		hidden := func(xid uint32) bool {
			return int32(xid-uint32(snapshot.Next)) >= 0 ||
				slices.ContainsFunc(snapshot.Running, func(running uint64) bool { return uint32(running) == xid })
		}
		if !slices.ContainsFunc(xids, hidden) {
			return nil
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}
