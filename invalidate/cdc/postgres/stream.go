package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// errSkipped is the warning by which PostgreSQL 18 passes over changes that are
// older than the publication. Earlier versions fail.
var errSkipped = errors.New("the server skipped the publication")

// A stream is a replication connection. Once it is started, receive only reads
// and report only writes, both beneath the PgConn, which allows one call at a time.
type stream struct {
	conn      *pgconn.PgConn
	interval  time.Duration // between reports
	silence   time.Duration // after which the server counts as gone
	confirmed atomic.Uint64
}

func openStream(ctx context.Context, cfg *pgx.ConnConfig, senderTimeout time.Duration) (*stream, error) {
	replication := cfg.Config.Copy()
	replication.RuntimeParams["replication"] = "database"
	conn, err := pgconn.ConnectConfig(ctx, replication)
	if sqlState(err) == insufficientPrivilege {
		return nil, fatalf("the user may not replicate; run ALTER ROLE %s REPLICATION: %w", pgx.Identifier{cfg.User}.Sanitize(), err)
	}
	if err != nil {
		return nil, err
	}
	// A server that is busy decoding answers only as often as its own timeout requires.
	s := &stream{conn: conn, interval: time.Second, silence: senderTimeout + queryTimeout}
	if senderTimeout > 0 {
		s.interval = min(s.interval, senderTimeout/4)
	}
	return s, nil
}

func (s *stream) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	s.conn.Close(ctx)
}

// start begins streaming from the slot's own position, of which position is a
// recent reading.
func (s *stream) start(ctx context.Context, slot, publication string, position pglogrepl.LSN) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	s.confirm(position)
	err := pglogrepl.StartReplication(ctx, s.conn, `"`+slot+`"`, 0, pglogrepl.StartReplicationOptions{
		Mode:       pglogrepl.LogicalReplication,
		PluginArgs: []string{"proto_version '1'", fmt.Sprintf("publication_names '%q'", publication)},
	})
	if err != nil {
		return fmt.Errorf("start replication: %w", err)
	}
	return nil
}

// confirm lets the server forget what is before position. It has one caller at a time.
func (s *stream) confirm(position pglogrepl.LSN) {
	s.confirmed.Store(max(s.confirmed.Load(), uint64(position)))
}

// report tells the server the confirmed position, and thereby that the follower
// is alive, however long the sink takes. It ends receive by closing the socket.
func (s *stream) report(ctx context.Context) error {
	socket := s.conn.Conn()
	defer socket.Close()
	for {
		stopped := sleep(ctx, s.interval) // One last report spares the next run some repeats.
		if err := socket.SetWriteDeadline(time.Now().Add(connectTimeout)); err != nil {
			return err
		}
		err := pglogrepl.SendStandbyStatusUpdate(ctx, s.conn, pglogrepl.StandbyStatusUpdate{
			WALWritePosition: pglogrepl.LSN(s.confirmed.Load()),
			ReplyRequested:   true,
		})
		if err != nil {
			return fmt.Errorf("report the position: %w", err)
		}
		if stopped != nil {
			return stopped
		}
	}
}

// receive decodes the server's messages into q.
func (s *stream) receive(ctx context.Context, d *decoder, q *queue) error {
	for {
		if err := s.conn.Conn().SetReadDeadline(time.Now().Add(s.silence)); err != nil {
			return err
		}
		msg, err := s.conn.Frontend().Receive()
		switch msg := msg.(type) {
		case *pgproto3.CopyData:
			err = d.decode(ctx, msg.Data, q)
		case *pgproto3.ErrorResponse:
			err = pgconn.ErrorResponseToPgError(msg)
		case *pgproto3.NoticeResponse:
			if msg.Code == notInRequiredState && msg.File == "pgoutput.c" {
				err = errSkipped
			}
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			err = errors.New("the server ended the stream")
		}
		if err != nil {
			return fmt.Errorf("read the log after %v: %w", pglogrepl.LSN(s.confirmed.Load()), err)
		}
	}
}
