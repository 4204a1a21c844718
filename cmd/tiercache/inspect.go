package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tiercache/tiercache/codec"
	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/invalidate"
	"github.com/tiercache/tiercache/l2"
	"github.com/tiercache/tiercache/tiered"
)

func (a *app) inspectCommand() *cobra.Command {
	var quoted bool
	cmd := &cobra.Command{
		Use:     "inspect CACHE KEY",
		Short:   "Show what Redis holds for a key",
		Example: "  tiercache inspect product 42",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 2 {
				return usagef("name a cache and a key, as in: tiercache inspect product 42")
			}
			ref := tiered.Ref{Cache: args[0], Keys: args[1:]}
			if quoted {
				if err := unquote(ref.Keys); err != nil {
					return err
				}
			}
			if err := checkRef(ref); err != nil {
				return err
			}
			return a.inspect(cmd.Context(), ref.Cache, ref.Keys[0])
		},
	}
	cmd.Flags().BoolVar(&quoted, "quoted", false, quotedUsage)
	return cmd
}

func (a *app) inspect(ctx context.Context, cache, key string) error {
	rdb, err := a.openRedis(a.redisURL)
	if err != nil {
		return err
	}
	defer rdb.Close()
	m, err := a.join(ctx, rdb, deaf{})
	if err != nil {
		return err
	}
	defer m.close()

	redisKey := m.store.KeyPrefix(cache) + key
	reply := m.store.Do(ctx, l2.Get(redisKey, 0))
	if reply.Err != nil {
		return unavailable(fmt.Errorf("reading the key: %w", reply.Err))
	}
	e := m.describe(cache, redisKey, reply.Stored)
	if err := a.print(e); err != nil {
		return err
	}
	if e.State != stateFresh && e.State != stateDue {
		return withCode(exitNoValue, fmt.Errorf("no usable value: the key is %s", e.State))
	}
	return nil
}

// The states of an entry.
const (
	stateFresh       = "fresh"
	stateDue         = "refresh-due"
	stateExpired     = "expired"
	stateInvalidated = "invalidated"
	stateLoading     = "loading"
	stateForeign     = "foreign"
	stateAbsent      = "absent"
)

// An entry describes one Redis key.
type entry struct {
	RedisKey name    `json:"redis_key"`
	State    string  `json:"state"`
	Bytes    int     `json:"bytes"`
	Lease    *lease  `json:"lease,omitempty"`
	Record   *record `json:"record,omitempty"`
}

type lease struct {
	Token     string `json:"token"`
	ExpiresIn span   `json:"expires_in"`
}

type record struct {
	NotFound    bool      `json:"not_found"`
	LoadedAt    time.Time `json:"loaded_at"`
	Age         span      `json:"age"`
	RefreshIn   *span     `json:"refresh_in"` // nil for never
	ExpiresIn   *span     `json:"expires_in"`
	Fingerprint string    `json:"fingerprint"`
	Tags        []string  `json:"tag_hashes,omitempty"`

	Codec      string          `json:"codec,omitempty"`
	Compressed bool            `json:"compressed,omitempty"`
	Value      json.RawMessage `json:"value,omitempty"`
	ValueError string          `json:"value_error,omitempty"`
}

func (m *member) describe(cache, redisKey, stored string) entry {
	e := entry{RedisKey: name(redisKey), Bytes: len(stored)}
	env, now := l2.Parse(redisKey, stored), clock.Now()
	if l := env.Lease; l.Token != 0 {
		e.Lease = &lease{fmt.Sprintf("%016x", l.Token), span(m.store.Clock.Local(l.Deadline) - now)}
	}
	r := &env.Record
	age := now - m.store.Clock.Local(r.Born)
	if r.Kind != l2.None {
		e.Record = describeRecord(r, age)
	}
	switch {
	case e.Record == nil && e.Lease != nil && e.Lease.ExpiresIn > 0:
		e.State = stateLoading
	case e.Record == nil && e.Lease == nil && stored != "":
		e.State = stateForeign
	case e.Record == nil:
		e.State = stateAbsent
	case !m.stream.Admits(cache, r):
		e.State = stateInvalidated
	case age >= r.Life:
		e.State = stateExpired
	case age >= r.RefreshAfter:
		e.State = stateDue
	default:
		e.State = stateFresh
	}
	return e
}

func describeRecord(r *l2.Record, age time.Duration) *record {
	out := &record{
		NotFound:    r.Kind == l2.NotFound,
		LoadedAt:    time.UnixMicro(int64(r.Born)).UTC(),
		Age:         span(age),
		Fingerprint: fmt.Sprintf("%016x", r.Shape),
	}
	if r.RefreshAfter < clock.Never && !r.IsProvisional() {
		out.RefreshIn = new(span(r.RefreshAfter - age))
	}
	if r.Life < clock.Never {
		out.ExpiresIn = new(span(r.Life - age))
	}
	invalidate.Tags(r.Tags).Any(func(tag invalidate.Tags) bool {
		out.Tags = append(out.Tags, fmt.Sprintf("%x", tag))
		return false
	})
	if !out.NotFound {
		payload, err := codec.Inspect(r.Payload)
		if err != nil {
			out.ValueError = err.Error()
		}
		out.Codec, out.Compressed, out.Value = payload.Codec, payload.Compressed, payload.JSON
	}
	return out
}

func (e entry) String() string {
	var lines []string
	line := func(label, format string, args ...any) {
		lines = append(lines, fmt.Sprintf("%-12s ", label)+fmt.Sprintf(format, args...))
	}
	line("key", "%s", e.RedisKey)
	line("state", "%s", e.State)
	if e.Bytes > 0 {
		line("size", "%s", plural(e.Bytes, "byte"))
	}
	if e.Lease != nil {
		line("lease", "%s, ends %s", e.Lease.Token, when(&e.Lease.ExpiresIn))
	}
	if r := e.Record; r != nil {
		line("age", "%s, loaded at %s", r.Age, r.LoadedAt.Format(time.RFC3339))
		line("refresh", "%s", when(r.RefreshIn))
		line("expires", "%s", when(r.ExpiresIn))
		line("fingerprint", "%s", r.Fingerprint)
		if len(r.Tags) > 0 {
			line("tag hashes", "%s", strings.Join(r.Tags, " "))
		}
		if r.Compressed {
			line("codec", "%s, compressed", r.Codec)
		} else if r.Codec != "" {
			line("codec", "%s", r.Codec)
		}
		line("value", "%s", r.valueText())
	}
	return strings.Join(lines, "\n")
}

func (r *record) valueText() string {
	switch {
	case r.NotFound:
		return "(not found at the origin)"
	case r.ValueError != "":
		return "(" + r.ValueError + ")"
	case r.Value == nil:
		return "(only the application's codec can read it)"
	}
	return string(r.Value)
}

func when(in *span) string {
	switch {
	case in == nil:
		return "never"
	case *in < 0:
		return (-*in).String() + " ago"
	}
	return "in " + in.String()
}
