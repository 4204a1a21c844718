package mysql

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"

	wire "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

const (
	heartbeat  = 500 * time.Millisecond
	readBuffer = 64 << 10
)

// A dump is a connection on which the server sends its log.
//
// It stands in for go-mysql's BinlogSyncer, which queues events by count rather
// than size, and on closing kills a connection by an id that may, after a
// restart, be someone else's.
type dump struct{ *conn }

func openDump(ctx context.Context, e endpoint, serverID uint32, from position) (dump, error) {
	c, err := dial(ctx, e)
	if err != nil {
		return dump{}, err
	}
	d := dump{c}
	if err := d.request(serverID, from); err != nil {
		c.close()
		return dump{}, fmt.Errorf("ask for the log: %w", err)
	}
	return d, nil
}

func (d dump) request(serverID uint32, from position) error {
	// Declare that we understand checksums and MariaDB's GTID events.
	_, err := d.query(fmt.Sprintf(`SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE',
		@master_heartbeat_period = %[1]d, @source_heartbeat_period = %[1]d, @mariadb_slave_capability = 4`,
		heartbeat.Nanoseconds()))
	if err != nil {
		return err
	}
	d.EnableReadBuffering(readBuffer)
	d.ResetSequence()
	packet := append(make([]byte, 4), wire.COM_BINLOG_DUMP) // after room for the header
	packet = binary.LittleEndian.AppendUint32(packet, uint32(from.Offset))
	packet = binary.LittleEndian.AppendUint16(packet, 0) // no flags
	packet = binary.LittleEndian.AppendUint32(packet, serverID)
	return d.WritePacket(append(packet, from.File...))
}

// next returns the bytes of the next event.
func (d dump) next() ([]byte, error) {
	packet, err := d.ReadPacket()
	switch {
	case err != nil:
		return nil, err
	case len(packet) > replication.EventHeaderSize && packet[0] == wire.OK_HEADER:
		return packet[1:], nil
	case len(packet) == 0 || packet[0] != wire.ERR_HEADER:
		return nil, errors.New("the server stopped sending its log")
	}
	err = d.HandleErrorPacket(packet)
	switch {
	case hasCode(err, erSameServerID) || strings.Contains(err.Error(), "same server_uuid/server_id"):
		return nil, permanent("another replica has the same ServerID: %w", err)
	case hasCode(err, wire.ER_MASTER_FATAL_ERROR_READING_BINLOG):
		return nil, lostError("the binary log was purged, reset or damaged: " + err.Error())
	}
	return nil, needing("REPLICATION SLAVE", err)
}

// ready reports whether next has an event at hand. It is false at least once
// for every readBuffer bytes.
func (d dump) ready() bool { return d.BufferedPacketSize() >= 0 }
