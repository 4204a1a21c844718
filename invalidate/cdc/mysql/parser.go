package mysql

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	wire "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"
)

// A parser decodes events, and of their rows only those that are needed.
type parser struct {
	outer *replication.BinlogParser
	inner *replication.BinlogParser // for compressed transactions, whose events have no checksum
	zstd  *zstd.Decoder

	checksumSize int
}

func newParser(mariadb bool, needs func(tableName) bool) *parser {
	build := func() *replication.BinlogParser {
		p := replication.NewBinlogParser()
		if mariadb {
			p.SetFlavor(wire.MariaDBFlavor)
		}
		p.SetTimestampStringLocation(time.UTC)
		p.SetRowsEventDecodeFunc(func(e *replication.RowsEvent, data []byte) error {
			offset, err := e.DecodeHeader(data)
			if err == nil && needs(nameOf(e)) && e.DecodeData(offset, data) != nil {
				e.Rows = nil // The reader reports it, for this table alone.
			}
			return err
		})
		return p
	}
	return &parser{outer: build(), inner: build()}
}

func nameOf(e *replication.RowsEvent) tableName {
	return tableName{string(e.Table.Schema), string(e.Table.Table)}
}

// parse passes yield the event in raw, or those in a compressed transaction.
func (p *parser) parse(kind replication.EventType, raw []byte, yield func(*replication.BinlogEvent) bool) (err error) {
	defer func() {
		// go-mysql trusts the lengths within an event.
		if r := recover(); r != nil {
			err = fmt.Errorf("malformed event: %v", r)
		}
		if e, ok := errors.AsType[*replication.EventError](err); ok {
			err = errors.New(e.Err) // The rest is the event's data, which may be secret.
		}
	}()
	if kind == replication.TRANSACTION_PAYLOAD_EVENT {
		return p.unpack(raw[replication.EventHeaderSize:len(raw)-p.checksumSize], yield)
	}
	event, err := p.outer.Parse(raw)
	if err != nil {
		return err
	}
	if format, ok := event.Event.(*replication.FormatDescriptionEvent); ok {
		p.checksumSize = 0
		if format.ChecksumAlgorithm == replication.BINLOG_CHECKSUM_ALG_CRC32 {
			p.checksumSize = replication.BinlogChecksumLength
		}
		unchecked := bytes.Clone(raw)
		unchecked[len(raw)-replication.BinlogChecksumLength-1] = byte(replication.BINLOG_CHECKSUM_ALG_OFF)
		if _, err := p.inner.Parse(unchecked); err != nil {
			return err
		}
	}
	yield(event)
	return nil
}

// unpack streams a MySQL transaction payload, which go-mysql would decode whole.
func (p *parser) unpack(body []byte, yield func(*replication.BinlogEvent) bool) (err error) {
	// The header is a list of type, length and value, ended by a type of zero.
	for body[0] != replication.OTW_PAYLOAD_HEADER_END_MARK {
		length, _, n := wire.LengthEncodedInt(body[1:])
		body = body[1+n+int(length):]
	}
	if p.zstd == nil {
		// With a concurrency of one it starts no goroutine, so it needs no closing.
		if p.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)); err != nil {
			return err
		}
	}
	if err := p.zstd.Reset(bytes.NewReader(body[1:])); err != nil {
		return err
	}
	return p.inner.ParseReader(p.zstd, func(e *replication.BinlogEvent) error {
		if !yield(e) {
			return errors.New("stopped")
		}
		return nil
	})
}
