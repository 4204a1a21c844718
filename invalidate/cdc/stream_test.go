package cdc

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/redistest"
)

// A feed is a stream whose group exists, and the means to write to it.
type feed struct {
	*testing.T
	server *redistest.Server
	rdb    *redis.Client
	log    bytes.Buffer
}

func newFeed(t *testing.T) *feed {
	t.Parallel()
	server := redistest.Start(t)
	f := &feed{T: t, server: server, rdb: server.Client()}
	f.do("xgroup", "create", "s", "tiercache", "0", "mkstream")
	return f
}

func (f *feed) do(args ...any) {
	f.Helper()
	must(f, f.rdb.Do(f.Context(), args...).Err())
}

func (f *feed) add(ids ...string) {
	f.Helper()
	for _, id := range ids {
		f.do("xadd", "s", id+"-0", "value", inserted(id))
	}
}

func (f *feed) source(cfg StreamConfig) Source {
	cfg.Stream, cfg.Logger = "s", slog.New(slog.NewTextHandler(&f.log, nil))
	source, err := RedisStream(f.rdb, cfg)
	must(f, err)
	return source
}

// expect runs a consumer until it has delivered and acknowledged what is wanted.
func (f *feed) expect(cfg StreamConfig, want string) {
	f.Helper()
	sink := new(recorder)
	stop := start(f.T, f.source(cfg), sink)
	sink.await(f.T, want)
	f.settle()
	stop()
	sink.await(f.T, want)
}

func (f *feed) settle() {
	f.Helper()
	eventually(f.T, "the group to catch up", func() bool {
		groups := f.rdb.XInfoGroups(f.Context(), "s").Val()
		return len(groups) == 1 && groups[0].Pending == 0 &&
			groups[0].LastDeliveredID == f.rdb.XInfoStream(f.Context(), "s").Val().LastGeneratedID
	})
}

// crash runs a consumer that reads entries and fails to deliver them.
func (f *feed) crash(consumer string) {
	f.Helper()
	broken := errors.New("broken")
	if err := f.source(StreamConfig{Consumer: consumer}).Run(f.Context(), &recorder{refuse: broken}); !errors.Is(err, broken) {
		f.Fatalf("Run: %v", err)
	}
}

func TestStreamEntryForms(t *testing.T) {
	f := newFeed(t)
	f.do("xadd", "s", "1-0", `{"id":1}`, inserted("1"))
	f.do("xadd", "s", "2-0", `{"id":1}`, "default")
	f.do("xadd", "s", "3-0", "key", `{"id":3}`, "value", inserted("3"))
	f.do("xadd", "s", "4-0", "value", "{broken")
	f.do("xadd", "s", "5-0", "topic", "t", "body", inserted("5"))
	f.expect(StreamConfig{}, "1 3 * *")
	if got := f.log.String(); !strings.Contains(got, "id=4-0") || !strings.Contains(got, "setting Field") {
		t.Errorf("logged %q", got)
	}
	f.do("xadd", "s", "6-0", "topic", "t", "body", inserted("6"))
	f.expect(StreamConfig{Field: "body"}, "6")
}

func TestStreamRedelivers(t *testing.T) {
	for _, heir := range []string{"dead", "other"} {
		t.Run(heir, func(t *testing.T) {
			f := newFeed(t)
			f.add("1", "2", "3")
			f.crash("dead")
			f.do("xtrim", "s", "maxlen", 2)
			f.expect(StreamConfig{Consumer: heir}, "* 2 3")
		})
	}
}

func TestStreamNoticesLosses(t *testing.T) {
	for name, tt := range map[string]struct {
		command []any
		want    string
	}{
		"read ones trimmed": {[]any{"xtrim", "s", "maxlen", 2}, "3 4"},
		"read one deleted":  {[]any{"xdel", "s", "2-0"}, "3 4"},
		"unread trimmed":    {[]any{"xtrim", "s", "maxlen", 1}, "*"},
		"all trimmed":       {[]any{"xtrim", "s", "maxlen", 0}, "*"},
		"unread deleted":    {[]any{"xdel", "s", "4-0"}, "*"},
		"group lost":        {[]any{"xgroup", "destroy", "s", "tiercache"}, "*"},
		"stream lost":       {[]any{"del", "s"}, "*"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFeed(t)
			f.add("1", "2")
			f.expect(StreamConfig{}, "1 2")
			f.add("3", "4")
			f.do(tt.command...)
			if tt.want == "*" {
				f.crash("first") // must not use up the evidence
			}
			f.expect(StreamConfig{}, tt.want)

			f.add("5")
			f.do("xtrim", "s", "maxlen", 1)
			f.expect(StreamConfig{}, "5")
		})
	}
}

func TestStreamSurvivesARestartWithOlderData(t *testing.T) {
	f := newFeed(t)
	f.do("save")
	sink := new(recorder)
	start(t, f.source(StreamConfig{}), sink)
	f.add("1")
	f.settle()
	f.server.Restart()
	sink.await(t, "1 *")
	eventually(t, "Redis", func() bool { return f.rdb.Ping(t.Context()).Err() == nil })
	f.add("2")
	sink.await(t, "1 * 2")
}

func TestStreamGivesUpOnAWrongKey(t *testing.T) {
	f := newFeed(t)
	f.do("set", "s", "text")
	if err := f.source(StreamConfig{}).Run(t.Context(), new(recorder)); err == nil || !strings.Contains(err.Error(), "WRONGTYPE") {
		t.Errorf("Run: %v", err)
	}
}

func TestStreamInRESP3(t *testing.T) {
	f := newFeed(t)
	f.rdb = redis.NewClient(&redis.Options{Addr: f.server.Addr(), Protocol: 3})
	defer f.rdb.Close()
	f.add("1")
	f.expect(StreamConfig{}, "1")
}

func TestStreamOnACluster(t *testing.T) {
	t.Parallel()
	rdb := redis.NewClusterClient(redistest.StartCluster(t, false).Options())
	t.Cleanup(func() { rdb.Close() })
	source, err := RedisStream(rdb, StreamConfig{Stream: "s"})
	must(t, err)
	sink := new(recorder)
	start(t, source, sink)
	eventually(t, "the group", func() bool { return len(rdb.XInfoGroups(t.Context(), "s").Val()) == 1 })
	must(t, rdb.XAdd(t.Context(), &redis.XAddArgs{Stream: "s", Values: []string{"value", inserted("1")}}).Err())
	sink.await(t, "* 1")
}
