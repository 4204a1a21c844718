package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/embedded"
)

// A sandbox holds all that a run writes: a temporary directory, and the keys
// under a random prefix in a Redis that may be somebody else's.
type sandbox struct {
	dir      string
	prefix   string
	redis    *redis.Options
	embedded *embedded.Server // nil on the user's Redis
}

func openSandbox(ctx context.Context, redisURL string) (*sandbox, error) {
	s := &sandbox{prefix: "shop-" + rand.Text()[:12]}
	var err error
	if s.dir, err = os.MkdirTemp("", "shop-"); err != nil {
		return nil, err
	}
	if redisURL == "" {
		err = s.embed()
	} else {
		err = s.connect(ctx, redisURL)
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(s.dir))
	}
	return s, nil
}

func (s *sandbox) embed() (err error) {
	if s.embedded, err = embedded.Start(); err != nil {
		return err
	}
	s.redis = &redis.Options{Addr: s.embedded.Addr()}
	return nil
}

// connect insists on an answer: both caches would run without Redis, and the
// counts would then mislead.
func (s *sandbox) connect(ctx context.Context, url string) (err error) {
	if s.redis, err = redis.ParseURL(url); err != nil {
		return fmt.Errorf("-redis takes a URL such as redis://localhost:6379: %w", err)
	}
	rdb := redis.NewClient(s.options())
	defer rdb.Close()
	if err := rdb.Ping(ctx).Err(); err != nil {
		return fmt.Errorf("connecting to %s: %w", s.redisName(), err)
	}
	return nil
}

// options returns a copy, for one client.
func (s *sandbox) options() *redis.Options {
	options := *s.redis
	return &options
}

func (s *sandbox) redisName() string {
	if s.embedded != nil {
		return "an embedded miniredis"
	}
	return "Redis at " + s.redis.Addr
}

func (s *sandbox) close() error {
	err := os.RemoveAll(s.dir)
	if s.embedded != nil {
		s.embedded.Close()
	} else if cause := s.deleteKeys(); cause != nil {
		err = errors.Join(err, fmt.Errorf("deleting the keys %s-*: %w", s.prefix, cause))
	}
	return err
}

func (s *sandbox) deleteKeys() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	rdb := redis.NewClient(s.options())
	defer rdb.Close()

	for cursor := uint64(0); ; {
		keys, next, err := rdb.Scan(ctx, cursor, s.prefix+"-*", 1000).Result()
		if err == nil && len(keys) > 0 {
			err = rdb.Unlink(ctx, keys...).Err()
		}
		if cursor = next; err != nil || cursor == 0 {
			return err
		}
	}
}
