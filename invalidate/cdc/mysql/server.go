package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	wire "github.com/go-mysql-org/go-mysql/mysql"
)

// A server answers questions about its log and its tables.
type server struct {
	*conn
	identity       string
	mariadb, gtids bool
	statusQuery    string
	visible        position // the last result of head
}

// openServer connects, and checks the server's settings.
func openServer(ctx context.Context, e endpoint) (*server, error) {
	c, err := dial(ctx, e)
	if err != nil {
		return nil, err
	}
	s := &server{conn: c, statusQuery: "SHOW MASTER STATUS"}
	if err := s.inspect(); err != nil {
		c.close()
		return nil, err
	}
	return s, nil
}

func (s *server) inspect() error {
	// These fix the form of SHOW CREATE TABLE.
	if _, err := s.query("SET NAMES utf8mb4, sql_mode = '', sql_quote_show_create = 1, autocommit = 1"); err != nil {
		return err
	}
	v, err := s.show(`SHOW GLOBAL VARIABLES WHERE Variable_name IN
		('log_bin', 'binlog_format', 'gtid_mode', 'version', 'server_uuid', 'server_id', 'hostname', 'port')`)
	switch {
	case err != nil:
		return err
	case v["log_bin"] != "ON":
		return permanent("log_bin is off: start the server with --log-bin")
	case v["binlog_format"] != "ROW":
		return permanent("binlog_format is %s, and must be ROW", v["binlog_format"])
	}
	s.mariadb, s.gtids = strings.Contains(v["version"], "MariaDB"), v["gtid_mode"] == "ON"
	s.identity = cmp.Or(v["server_uuid"], fmt.Sprintf("%s@%s:%s", v["server_id"], v["hostname"], v["port"]))
	return nil
}

// A logStatus is where the log ends, and which databases it leaves out.
type logStatus struct {
	end           position
	only, ignored string
}

func (s *server) status() (logStatus, error) {
	rows, err := s.query(s.statusQuery)
	if hasCode(err, wire.ER_PARSE_ERROR) {
		s.statusQuery = "SHOW BINARY LOG STATUS" // Its only name from MySQL 8.4.
		rows, err = s.query(s.statusQuery)
	}
	if err != nil {
		return logStatus{}, needing("REPLICATION CLIENT (BINLOG MONITOR)", err)
	}
	if len(rows) == 0 {
		return logStatus{}, permanent("log_bin is off: the server reports no log")
	}
	end, err := parsePosition(rows[0][0], rows[0][1])
	return logStatus{end, rows[0][2], rows[0][3]}, err
}

// check fails if the log leaves out a table.
func (l logStatus) check(name tableName) error {
	switch {
	case l.only != "" && !slices.Contains(strings.Split(l.only, ","), name.schema):
		return permanent("binlog_do_db keeps %s out of the log", name)
	case slices.Contains(strings.Split(l.ignored, ","), name.schema):
		return permanent("binlog_ignore_db keeps %s out of the log", name)
	}
	return nil
}

// head returns the latest boundary before which every transaction is visible.
func (s *server) head() (p position, err error) {
	if s.mariadb {
		p, err = s.snapshotPosition()
	} else {
		p, err = s.settledEnd()
	}
	if err == nil {
		s.visible = p
	}
	return p, err
}

func (s *server) snapshotPosition() (position, error) {
	v, err := s.show("SHOW STATUS LIKE 'binlog_snapshot_%'")
	if err != nil {
		return position{}, err
	}
	return parsePosition(v["binlog_snapshot_file"], v["binlog_snapshot_position"])
}

var gtidOwner = regexp.MustCompile(`#\d+`)

// settledEnd returns the end of the log, once the commits under way are over.
// MySQL only tells which those are if it has GTIDs.
func (s *server) settledEnd() (position, error) {
	status, err := s.status()
	if err != nil || !s.gtids {
		return status.end, err
	}
	rows, err := s.query("SELECT @@global.gtid_owned")
	if err != nil || rows[0][0] == "" {
		return status.end, err
	}
	rows, err = s.query("SELECT WAIT_FOR_EXECUTED_GTID_SET(?, 10)", gtidOwner.ReplaceAllString(rows[0][0], ""))
	if err == nil && rows[0][0] != "0" {
		err = errUncommitted
	}
	return status.end, err
}

var errUncommitted = errors.New("a transaction is in the log, but is still not committed")

// awaitVisible waits until readers see the transaction at p. A server sends a
// transaction before it commits it, which would otherwise allow this:
//
//  1. The follower invalidates the key.
//  2. A reader misses, loads the old row and caches it.
//  3. The commit takes effect, and nothing invalidates the key again.
func (s *server) awaitVisible(ctx context.Context, p position) error {
	began := time.Now()
	for pause := time.Duration(0); s.visible.before(p); pause = min(pause+time.Millisecond, minBackoff) {
		if time.Since(began) > timeout {
			return errUncommitted
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
		if _, err := s.head(); err != nil {
			return err
		}
	}
	return nil
}

func parsePosition(file, offset string) (position, error) {
	n, err := strconv.ParseUint(offset, 10, 64)
	if err != nil {
		return position{}, fmt.Errorf("read the log's position: %w", err)
	}
	return position{file, n}, nil
}
