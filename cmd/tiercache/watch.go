package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/tiercache/tiercache/invalidate"
	"github.com/tiercache/tiercache/l2"
)

func (a *app) watchCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "watch [CACHE...]",
		Short: "Print invalidations as they happen",
		Long: "Print invalidations as they happen, of the named caches or of all.\n" +
			"Tags belong to no one cache, and are always printed.",
		RunE: func(cmd *cobra.Command, caches []string) error {
			for _, cache := range caches {
				if err := checkCache(cache); err != nil {
					return err
				}
			}
			return unlessStopped(cmd.Context(), a.watch(cmd.Context(), caches))
		},
	}
}

func (a *app) watch(ctx context.Context, caches []string) error {
	rdb, err := a.openRedis(a.redisURL)
	if err != nil {
		return err
	}
	defer rdb.Close()
	log := a.logger()
	m, err := a.join(ctx, rdb, deaf{})
	if err != nil {
		return err
	}
	defer m.close()

	w := watcher{store: m.store, epoch: m.stream.View().Epoch, seq: m.stream.View().Seq()}
	sub := rdb.Subscribe(ctx, m.store.StreamChannel)
	defer sub.Close()
	for received := sub.ChannelWithSubscriptions(); ; {
		select {
		case <-ctx.Done():
			return nil
		case item := <-received:
			message, ok := item.(*redis.Message)
			if !ok { // go-redis has subscribed, at first or after a lost connection
				log.Info("watching", "channel", m.store.StreamChannel)
				continue
			}
			for _, e := range w.events(message.Payload) {
				if len(caches) > 0 && e.Cache != "" && !slices.Contains(caches, string(e.Cache)) {
					continue
				}
				if err := a.print(e); err != nil {
					return err
				}
			}
		}
	}
}

// An event is one target of a message, or a gap before that message.
type event struct {
	Time    time.Time `json:"time"`
	Seq     uint64    `json:"seq"`
	Sender  string    `json:"sender"`
	Kind    string    `json:"kind"`
	Cache   name      `json:"cache,omitempty"`
	Key     *name     `json:"key,omitempty"` // it may be empty
	Tag     name      `json:"tag,omitempty"`
	TagHash string    `json:"tag_hash,omitempty"`
}

func (e event) String() string {
	line := fmt.Sprintf("%s #%d %s", e.Time.Format("15:04:05.000"), e.Seq, e.Kind)
	switch {
	case e.Key != nil:
		return fmt.Sprintf("%s %s %s", line, e.Cache, e.Key)
	case e.Cache != "":
		return fmt.Sprintf("%s %s", line, e.Cache)
	case e.Tag != "":
		return fmt.Sprintf("%s %s", line, e.Tag)
	case e.TagHash != "":
		return fmt.Sprintf("%s with hash %s", line, e.TagHash)
	}
	return line
}

// A watcher turns messages into events, and notices the numbers that it missed.
type watcher struct {
	store      *l2.Store
	epoch, seq uint64
}

func (w *watcher) events(payload string) (events []event) {
	m, ok := invalidate.ParseMessage(payload)
	if !ok {
		return nil
	}
	of := func(kind string) event {
		return event{Time: time.Now(), Seq: m.Seq, Sender: fmt.Sprintf("%016x", m.Sender), Kind: kind}
	}
	if m.Epoch != w.epoch || m.Seq > w.seq+1 {
		events = append(events, of("gap"))
	}
	w.epoch, w.seq = m.Epoch, m.Seq

	for _, t := range m.Targets {
		e := of(eventKinds[t.Kind])
		switch {
		case t.IsKey():
			cache := w.store.CacheOf(t.Name)
			e.Cache, e.Key = name(cache), new(name(strings.TrimPrefix(t.Name, w.store.KeyPrefix(cache))))
		case t.Kind == invalidate.Cache:
			e.Cache = name(t.Name)
		case t.Kind == invalidate.Tag:
			hash, tag := t.Tag()
			e.Tag, e.TagHash = name(tag), fmt.Sprintf("%x", hash)
		}
		events = append(events, e)
	}
	if m.Opaque {
		events = append(events, of("unreadable"))
	}
	return events
}

var eventKinds = map[invalidate.Kind]string{
	invalidate.Key:      "key",
	invalidate.Replaced: "replaced",
	invalidate.Cache:    "cache",
	invalidate.Tag:      "tag",
	invalidate.AllTags:  "all-tags",
}
