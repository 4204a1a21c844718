package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/tiercache/tiercache/internal/redistest"
)

// A server is the benchmark's own Redis.
type server struct {
	owner owner
	redis *redistest.Server
}

func startServer() *server {
	s := new(server)
	s.redis = redistest.Start(&s.owner)
	return s
}

func (s *server) addr() string { return s.redis.Addr() }

func (s *server) close() { s.owner.close() }

func (s *server) flush(ctx context.Context) error { return s.redis.Client().FlushAll(ctx).Err() }

func (s *server) version(ctx context.Context) (string, error) {
	return s.info(ctx, "Server", "redis_version")
}

func (s *server) keyspaceHits(ctx context.Context) (uint64, error) {
	hits, err := s.info(ctx, "Stats", "keyspace_hits")
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(hits, 10, 64)
}

func (s *server) info(ctx context.Context, section, field string) (string, error) {
	info := s.redis.Client().InfoMap(ctx, section)
	return info.Item(section, field), info.Err()
}

// An owner stands in for the test that redistest expects.
type owner struct {
	cleanups []func()
}

func (o *owner) Helper() {}

func (o *owner) Cleanup(f func()) { o.cleanups = append(o.cleanups, f) }

func (o *owner) Skipf(format string, args ...any) { o.Fatalf(format, args...) }

func (o *owner) Fatalf(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "bench:", fmt.Sprintf(format, args...))
	o.close()
	os.Exit(1)
}

func (o *owner) TempDir() string {
	dir, err := os.MkdirTemp("", "tiercache-bench-")
	if err != nil {
		o.Fatalf("%v", err)
	}
	o.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (o *owner) close() {
	cleanups := o.cleanups
	o.cleanups = nil // one of them may call Fatalf
	for _, f := range slices.Backward(cleanups) {
		f()
	}
}
