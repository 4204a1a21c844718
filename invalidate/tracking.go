package invalidate

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/l2"
)

const trackingChannel = "__redis__:invalidate"

// track hears of every write under the prefix on one primary, until ctx ends.
//
// Redis does not say who wrote, so a write only casts doubt: the next read asks
// Redis, and finds the library's own fill still there.
func (s *Stream) track(ctx context.Context, shard *l2.Shard) {
	for complained := false; ctx.Err() == nil; {
		pause := s.store.Interval
		if shard.Down() == nil {
			established, err := s.trackOnce(ctx, shard)
			if established { // FLUSHALL, too, ends the connection
				pause, complained = l2.RetryPause, false
			} else if l2.IsPermanent(err) && !complained {
				complained = true
				err = fmt.Errorf("setting up Tracking: %w", err)
				s.store.Logger.Error("tiercache: other programs' writes are not heard", "error", err)
				s.reportTracking(err)
			}
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

func (s *Stream) reportTracking(err error) {
	select {
	case s.tracked <- err:
	default:
	}
}

func (s *Stream) trackOnce(ctx context.Context, shard *l2.Shard) (established bool, err error) {
	rdb := redis.NewClient(trackingOptions(shard.Client().Options(), s.store.Prefix+":"))
	defer rdb.Close()
	var watchdog sync.WaitGroup
	defer watchdog.Wait()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()

	sub := rdb.Subscribe(ctx, trackingChannel)
	var heard atomic.Int64
	heard.Store(int64(clock.Now()))
	watchdog.Go(func() {
		defer hangUp()
		s.pingWhileAlive(ctx, shard, sub, &heard)
	})
	err = receive(ctx, sub, func(event any) {
		heard.Store(int64(clock.Now()))
		switch event := event.(type) {
		case *redis.Subscription:
			established = true
			s.sink.DoubtAll(Gap{}) // nobody was listening until now
			s.reportTracking(nil)
		case *redis.Message:
			for _, key := range event.PayloadSlice {
				s.sink.Doubt(key)
			}
		}
	})
	return established, err
}

// pingWhileAlive returns when sub falls silent, or another server takes over the shard.
func (s *Stream) pingWhileAlive(ctx context.Context, shard *l2.Shard, sub *redis.PubSub, heard *atomic.Int64) {
	server := shard.Identity()
	for ticks := time.Tick(s.store.Interval); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		silence := clock.Now() - clock.Instant(heard.Load())
		if silence > 2*s.store.Interval+s.store.Timeout || server != nil && server != shard.Identity() || sub.Ping(ctx) != nil {
			return
		}
		server = shard.Identity()
	}
}

// trackingOptions describe a connection to the same server, as the same user,
// that redirects notifications to itself.
func trackingOptions(node *redis.Options, prefix string) *redis.Options {
	return &redis.Options{
		Network:                      node.Network,
		Addr:                         node.Addr,
		Dialer:                       node.Dialer, // knows of TLS and Sentinel
		ClientName:                   node.ClientName,
		Username:                     node.Username,
		Password:                     node.Password,
		CredentialsProvider:          node.CredentialsProvider,
		CredentialsProviderContext:   node.CredentialsProviderContext,
		StreamingCredentialsProvider: node.StreamingCredentialsProvider,
		DialTimeout:                  node.DialTimeout,
		ReadTimeout:                  node.ReadTimeout,
		DisableIdentity:              true,
		Protocol:                     2,
		OnConnect: func(ctx context.Context, conn *redis.Conn) error {
			if node.OnConnect != nil {
				if err := node.OnConnect(ctx, conn); err != nil {
					return err
				}
			}
			id, err := conn.ClientID(ctx).Result()
			if err != nil {
				return err
			}
			return conn.Do(ctx, "client", "tracking", "on", "redirect", id, "bcast", "prefix", prefix).Err()
		},
	}
}
