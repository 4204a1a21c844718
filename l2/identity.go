package l2

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/clock"
)

// ErrUnfit reports a server, or an account on it, that the library cannot use.
var ErrUnfit = errors.New("redis cannot be used")

// ErrReplica reports a server that is not, or no longer, a primary. Its data may lag.
var ErrReplica = errors.New("the server is a replica, and values are read from primaries only")

// An Identity tells which history a primary's data belongs to, and so whether
// Redis may have forgotten writes.
type Identity struct {
	History  string // master_replid, new after each restart and promotion
	Previous string // the History it continues, or ""
	Process  string // run_id
	Node     string // the Cluster's node ID, which survives a restart

	WasReplica bool
	LoadedData bool          // it started from a snapshot or an append-only file
	Started    clock.Instant // or a little later
}

// identify reads the reply to INFO replication, and examines a server not seen before.
func (sh *Shard) identify(ctx context.Context, replication *Call) error {
	text, err := replication.Text()
	if redis.HasErrorPrefix(err, "section") { // miniredis
		return nil
	}
	if err != nil {
		return err
	}
	if info(text).get("role") != "master" {
		if !sh.store.Sharded() {
			// go-redis redials only once a write is refused, and the address may
			// by now lead to the new primary.
			sh.ExecTimed(ctx, Command("hdel", sh.store.MetaKey, ""))
		}
		return ErrReplica
	}
	known := sh.Identity()
	same := known != nil && known.History == info(text).get("master_replid")
	if same && !sh.health.refused.Load() {
		return nil
	}
	identity, err := sh.examine(ctx)
	if err != nil {
		return err
	}
	if sh.health.refused.Store(false); !same {
		sh.health.identity.Store(identity)
	}
	return nil
}

func (sh *Shard) examine(ctx context.Context) (*Identity, error) {
	all, denied := Command("info"), sh.store.permissionCheck()
	sh.ExecTimed(ctx, all, denied)
	text, err := all.Text()
	if err != nil {
		return nil, err
	}
	server := info(text)

	version := server.get("redis_version")
	if major, _, _ := strings.Cut(version, "."); number(major) < 7 {
		return nil, fmt.Errorf("%w: the server is version %s, and 7.0 or later is needed", ErrUnfit, version)
	}
	inCluster := server.get("cluster_enabled") == "1"
	if inCluster && !sh.store.Sharded() {
		return nil, fmt.Errorf("%w: the server is part of a Cluster, which needs redis.NewClusterClient", ErrUnfit)
	}
	if commands, err := denied.StringSlice(); err != nil {
		return nil, err
	} else if len(commands) > 0 {
		return nil, fmt.Errorf("%w: the ACL user has no permission for %s", ErrUnfit, strings.Join(commands, ", "))
	}

	identity := &Identity{
		History:    server.get("master_replid"),
		Process:    server.get("run_id"),
		WasReplica: number(server.get("total_net_repl_input_bytes")) > 0,
		LoadedData: number(server.get("rdb_last_load_keys_loaded")) > 0 || server.get("aof_enabled") == "1",
		Started:    clock.Now() - time.Duration(number(server.get("uptime_in_seconds"))+1)*time.Second,
	}
	if previous := server.get("master_replid2"); strings.Trim(previous, "0") != "" {
		identity.Previous = previous
	}
	if inCluster {
		id := Command("cluster", "myid")
		sh.ExecTimed(ctx, id)
		identity.Node, err = id.Text()
	}
	return identity, err
}

// info is the text of an INFO reply.
type info string

func (i info) get(field string) string {
	_, rest, _ := strings.Cut(string(i), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

func number(s string) int64 {
	n, _ := strconv.ParseInt(s, 10, 64) // an absent field counts as zero
	return n
}

var permissionScript = NewScript(`
local key, meta, stream, wake = unpack(ARGV)
local denied = {}
for _, command in ipairs({
  {'get', key}, {'mget', key}, {'getex', key}, {'set', key, ''}, {'setrange', key, '0', ''},
  {'pexpire', key, '1'}, {'del', key},
  {'hget', meta, ''}, {'hmget', meta, ''}, {'hset', meta, '', ''}, {'hdel', meta, ''},
  {'hkeys', meta}, {'hstrlen', meta, ''},
  {'publish', stream, ''}, {'publish', wake, ''}, {'subscribe', stream}, {'subscribe', wake},
  {'eval', '', '0'}, {'time'},
}) do
  if not redis.acl_check_cmd(unpack(command)) then
    denied[#denied + 1] = table.concat(command, ' ', 1, math.min(#command, 2))
  end
end
return denied`)

// permissionCheck lists the commands that the ACL would refuse, which might
// otherwise first show in the middle of an invalidation.
func (s *Store) permissionCheck() *Call {
	return permissionScript.Call(nil, s.KeyPrefix("<name>")+"<key>", s.MetaKey, s.StreamChannel, s.WakeChannel)
}
