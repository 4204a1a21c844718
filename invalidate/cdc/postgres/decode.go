package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tiercache/tiercache/invalidate/cdc"
)

// A decoder turns the messages of one connection into changes.
type decoder struct {
	db        *catalog
	sink      cdc.Sink
	tables    []table
	relations map[uint32]*relation
	bases     map[uint32]uint32 // the built-in type beneath each domain
	xid       uint32            // the transaction being received, or 0
}

func newDecoder(db *catalog, sink cdc.Sink, tables []table) *decoder {
	return &decoder{db: db, sink: sink, tables: tables, relations: map[uint32]*relation{}, bases: map[uint32]uint32{}}
}

// decode puts what one message means into q.
func (d *decoder) decode(ctx context.Context, data []byte, q *queue) error {
	msg, position, err := parse(data)
	if err != nil {
		return fatalf("unreadable message at %v: %w", position, err)
	}
	var changes []cdc.Change
	switch m := msg.(type) {
	case nil:
		// A keepalive, sent after every commit before its position. Confirming
		// it is what keeps a quiet table from holding back the log.
		if d.xid == 0 {
			return q.put(ctx, func(b *batch) { b.position = position })
		}
	case *pglogrepl.BeginMessage:
		d.xid = m.Xid
	case *pglogrepl.CommitMessage:
		d.xid = 0
		return q.put(ctx, func(b *batch) { b.position = m.TransactionEndLSN })
	case *pglogrepl.TypeMessage:
		// It comes before its relation. For a domain it names the base type, and
		// the empty namespace is pg_catalog.
		if base, ok := pgtype.NewMap().TypeForName(m.Name); ok && m.Namespace == "" {
			d.bases[m.DataType] = base.OID
		}
	case *pglogrepl.RelationMessage:
		return d.learn(ctx, m)
	case *pglogrepl.InsertMessage:
		changes, err = d.relations[m.RelationID].changes(cdc.Insert, nil, m.Tuple)
	case *pglogrepl.UpdateMessage:
		changes, err = d.relations[m.RelationID].changes(cdc.Update, m.OldTuple, m.NewTuple)
	case *pglogrepl.DeleteMessage:
		changes, err = d.relations[m.RelationID].changes(cdc.Delete, m.OldTuple, nil)
	case *pglogrepl.TruncateMessage:
		changes, err = d.truncated(m.RelationIDs)
	}
	if err != nil {
		return fatalf("unreadable message at %v: %w", position, err)
	}
	if len(changes) == 0 {
		return nil
	}
	return q.put(ctx, func(b *batch) {
		b.changes = append(b.changes, changes...)
		b.bytes += len(data)
		if n := len(b.xids); n == 0 || b.xids[n-1] != d.xid {
			b.xids = append(b.xids, d.xid)
		}
	})
}

// parse returns a message, or nil for a keepalive, and its position.
func parse(data []byte) (msg pglogrepl.Message, position pglogrepl.LSN, err error) {
	defer func() {
		if r := recover(); r != nil { // pglogrepl trusts the lengths in a message.
			err = fmt.Errorf("%v", r)
		}
	}()
	switch data[0] {
	case pglogrepl.PrimaryKeepaliveMessageByteID:
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data[1:])
		return nil, keepalive.ServerWALEnd, err
	case pglogrepl.XLogDataByteID:
		record, err := pglogrepl.ParseXLogData(data[1:])
		if err != nil {
			return nil, 0, err
		}
		position = record.WALStart
		msg, err = pglogrepl.Parse(record.WALData)
		return msg, position, err
	}
	return nil, 0, fmt.Errorf("unknown type %q", data[0])
}

// learn records a relation, and which of the wanted tables its rows belong to.
// The stream names a partition, and not the table that it is part of.
func (d *decoder) learn(ctx context.Context, m *pglogrepl.RelationMessage) error {
	names := []tableName{{m.Namespace, m.RelationName}}
	for _, t := range d.tables {
		if slices.Contains(t.Members, m.RelationID) {
			names = append(names, t.tableName)
		}
	}
	for _, column := range m.Columns {
		column.DataType = cmp.Or(d.bases[column.DataType], column.DataType)
	}
	r := &relation{columns: m.Columns}
	if slices.ContainsFunc(d.tables, func(t table) bool { return t.Partitioned || len(t.Members) > 1 }) {
		// It may be a member that is newer than d.tables, or was gone before.
		if err := d.db.awaitVisible(ctx, []uint32{d.xid}); err != nil {
			return err
		}
		ancestry, err := d.db.ancestry(ctx, m.RelationID)
		if err != nil {
			return fmt.Errorf("look up table %v: %w", names[0], err)
		}
		if len(ancestry) == 0 && len(names) == 1 {
			r.suspects = d.partitioned()
		}
		names = append(names, ancestry...)
	}
	for _, name := range names {
		if d.sink.Wants(name.Schema, name.Name) && !slices.Contains(r.tables, name) {
			r.tables = append(r.tables, name)
		}
	}
	d.relations[m.RelationID] = r
	return nil
}

func (d *decoder) partitioned() (names []tableName) {
	for _, t := range d.tables {
		if t.Partitioned {
			names = append(names, t.tableName)
		}
	}
	return names
}

func (d *decoder) truncated(oids []uint32) (changes []cdc.Change, err error) {
	var names []tableName
	for _, oid := range oids {
		r := d.relations[oid]
		if r == nil {
			return nil, errUndescribed
		}
		for _, name := range slices.Concat(r.tables, r.suspects) {
			if !slices.Contains(names, name) {
				names = append(names, name)
				changes = append(changes, name.unknown("TRUNCATE"))
			}
		}
	}
	return changes, nil
}

var errUndescribed = errors.New("the server has not described its table")
