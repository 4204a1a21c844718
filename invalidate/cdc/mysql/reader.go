package mysql

import (
	"context"
	"fmt"
	"log/slog"
	"math"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/tiercache/tiercache/invalidate/cdc"
)

// A batch is delivered when it reaches either bound, or when no event is at hand.
const (
	batchChanges = 2048
	batchBytes   = 4 << 20
)

// A reader turns the events of one connection into changes.
type reader struct {
	server   *server
	sink     cdc.Sink
	progress *progress
	log      *slog.Logger
	parser   *parser

	catalog catalog
	// covered has, for a table whose definition was in doubt, the position up to
	// which an Unknown stands for its rows.
	covered map[tableName]position

	at            position // the end of the last event
	boundary      position // the last one between transactions
	created       uint32   // when the boundary's file was; zero before its first event
	inTransaction bool

	batch    []cdc.Change
	size     int                // of the events behind batch
	latest   position           // of the last change in batch
	unknowns map[tableName]bool // in batch
}

func newReader(server *server, sink cdc.Sink, progress *progress, log *slog.Logger) *reader {
	r := &reader{
		server: server, sink: sink, progress: progress, log: log,
		covered: map[tableName]position{}, unknowns: map[tableName]bool{},
	}
	r.parser = newParser(server.mariadb, r.needs)
	return r
}

// prepare chooses where to start. Without a checkpoint, that is the head of the
// log, with an Unknown that flush delivers before it saves any position.
func (r *reader) prepare(database string) (err error) {
	p := r.progress
	if p.lost == "" && p.checkpoint.Server != r.server.identity {
		p.lose(fmt.Sprintf("the checkpoint is of server %s, and this is %s", p.checkpoint.Server, r.server.identity))
	}
	r.at = p.checkpoint.position
	if p.lost != "" {
		if r.at, err = r.server.head(); err != nil {
			return err
		}
		r.unknown(everything, p.lost)
	}
	if err := r.loadCatalog(p.checkpoint.Tables, nil); err != nil {
		return err
	}
	r.latest = position{} // These Unknowns wait for no commit.
	return r.checkTables(database)
}

func (r *reader) read(ctx context.Context, d dump) error {
	for {
		raw, err := d.next()
		if err != nil {
			return err
		}
		if err := r.consume(ctx, raw); err != nil {
			return err
		}
		if !d.ready() && r.created != 0 {
			if err := r.flush(ctx); err != nil {
				return err
			}
		}
	}
}

func (r *reader) consume(ctx context.Context, raw []byte) (err error) {
	var h replication.EventHeader
	if err := h.Decode(raw); err != nil {
		return err
	}
	if h.EventType == replication.HEARTBEAT_EVENT || h.EventType == replication.HEARTBEAT_LOG_EVENT_V2 {
		return nil
	}
	if h.LogPos != 0 {
		// LogPos wraps around when a transaction takes a file beyond 4 GiB.
		r.at.Offset += uint64(h.LogPos - uint32(r.at.Offset))
	}
	unreadable := r.parser.parse(h.EventType, raw, func(e *replication.BinlogEvent) bool {
		err = r.handle(ctx, e)
		return err == nil
	})
	if err != nil {
		return err
	}
	if unreadable != nil {
		r.unknown(everything, fmt.Sprintf("the event at %s cannot be read: %v", r.at, unreadable))
	}
	switch h.EventType {
	case replication.XID_EVENT, replication.XA_PREPARE_LOG_EVENT, replication.TRANSACTION_PAYLOAD_EVENT:
		r.inTransaction = false
		r.markBoundary()
	case replication.QUERY_EVENT, replication.MARIADB_QUERY_COMPRESSED_EVENT:
		r.markBoundary()
	case replication.EXECUTE_LOAD_QUERY_EVENT:
		r.unknown(everything, fmt.Sprintf("LOAD DATA at %s was logged as text; see binlog_format", r.at))
	case replication.INCIDENT_EVENT:
		r.unknown(everything, fmt.Sprintf("the server reports changes missing from its log at %s", r.at))
	}
	return nil
}

func (r *reader) handle(ctx context.Context, event *replication.BinlogEvent) error {
	switch e := event.Event.(type) {
	case *replication.RotateEvent:
		r.at = position{string(e.NextLogName), e.Position}
	case *replication.FormatDescriptionEvent:
		return r.enterFile(event.Header.Timestamp)
	case *replication.MariadbGTIDEvent:
		r.inTransaction = !e.IsStandalone()
	case *replication.QueryEvent:
		return r.statement(ctx, string(e.Schema), string(e.Query))
	case *replication.RowsEvent:
		r.size += len(event.RawData)
		return r.rows(ctx, e)
	}
	return nil
}

// enterFile handles a file's first event, which the server sends wherever in
// the file reading starts.
func (r *reader) enterFile(created uint32) error {
	if r.created == 0 {
		if p := r.progress; p.lost == "" && p.checkpoint.Created != created {
			return lostError(fmt.Sprintf("the binary log was reset: %s is not the file of the checkpoint", r.at.File))
		}
		r.log.Info("tiercache: following the binary log", "from", r.at.String())
	}
	r.created, r.boundary, r.inTransaction = created, r.at, false
	return nil
}

func (r *reader) markBoundary() {
	// A dump cannot start beyond 4 GiB, but a new file is then about to begin.
	if !r.inTransaction && r.at.Offset <= math.MaxUint32 {
		r.boundary = r.at
	}
}

func (r *reader) add(c cdc.Change) { r.batch, r.latest = append(r.batch, c), r.at }

// everything is the name in an Unknown for all tables.
var everything tableName

func (r *reader) unknown(name tableName, reason string) {
	if name != everything && !r.wants(name) {
		return
	}
	r.latest = r.at
	if !r.unknowns[name] && !r.unknowns[everything] {
		r.unknowns[name] = true
		r.add(cdc.Change{Op: cdc.Unknown, Schema: name.schema, Table: name.table, Reason: reason})
	}
}

// flush delivers the batch, and only then moves the checkpoint.
func (r *reader) flush(ctx context.Context) error {
	if len(r.batch) > 0 {
		if err := r.server.awaitVisible(ctx, r.latest); err != nil {
			return err
		}
		if err := r.sink.Deliver(ctx, r.batch); err != nil {
			return permanent("deliver the changes before %s: %w", r.at, err)
		}
	}
	if r.boundary != r.progress.checkpoint.position || len(r.unknowns) > 0 {
		r.progress.advance(checkpoint{checkpointVersion, r.server.identity, r.boundary, r.created, r.certainDigests()})
	}
	clear(r.batch)
	clear(r.unknowns)
	r.batch, r.size = r.batch[:0], 0
	return r.progress.save(ctx)
}
