package cdc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/tiercache/tiercache/tiered"
)

// maxBatch is the most changes that are handled at once.
const maxBatch = 4096

// A Follower is the [Sink] that invalidates what its rules name. It is safe for
// concurrent use.
type Follower struct {
	client   *tiered.Client
	rules    []Rule
	warnings warnings
}

// NewFollower returns a Follower that invalidates through client, which needs no
// caches of its own. The log, by default slog.Default(), hears why a whole cache
// was invalidated in place of some keys.
func NewFollower(client *tiered.Client, log *slog.Logger, rules ...Rule) (*Follower, error) {
	switch {
	case client == nil:
		return nil, errors.New("cdc: the client is nil")
	case len(rules) == 0:
		return nil, errors.New("cdc: there must be a rule, such as items=item:{id}")
	case slices.ContainsFunc(rules, func(r Rule) bool { return r.table == "" }):
		return nil, errors.New("cdc: a Rule must come from ParseRule")
	}
	return &Follower{client: client, rules: slices.Clone(rules), warnings: warnings{log: cmp.Or(log, slog.Default())}}, nil
}

// Tables returns the tables of the rules, as they were written.
func (f *Follower) Tables() []string {
	var tables []string
	for _, r := range f.rules {
		name := r.table
		if r.schema != "" {
			name = r.schema + "." + name
		}
		if !slices.Contains(tables, name) {
			tables = append(tables, name)
		}
	}
	return tables
}

// Wants reports whether a rule is for the table.
func (f *Follower) Wants(schema, table string) bool {
	return slices.ContainsFunc(f.rules, func(r Rule) bool { return r.matches(schema, table) })
}

// Deliver invalidates what the changes touch, and returns nil once Redis has
// acknowledged that. It waits through an outage, so it fails only when ctx ends or
// the client is closed. The changes must then be delivered again.
func (f *Follower) Deliver(ctx context.Context, changes []Change) error {
	for some := range slices.Chunk(changes, maxBatch) {
		var refs []tiered.Ref
		for i := range f.rules {
			if ref, ok := f.ref(&f.rules[i], some); ok {
				refs = append(refs, ref)
			}
		}
		if len(refs) == 0 {
			continue
		}
		err := f.client.Invalidate(ctx, refs...)
		if errors.Is(err, tiered.ErrDeferred) {
			err = f.client.Sync(ctx) // until then, they would die with this process
		}
		if err != nil {
			return fmt.Errorf("cdc: invalidating: %w", err)
		}
	}
	return nil
}

// ref returns what one rule invalidates for the changes, if anything.
func (f *Follower) ref(r *Rule, changes []Change) (tiered.Ref, bool) {
	var names []string
	for i := range changes {
		c := &changes[i]
		if c.Table != "" && !r.matches(c.Schema, c.Table) {
			continue
		}
		if r.whole {
			return tiered.All(r.cache), true
		}
		var unknown string
		if names, unknown = r.appendNames(names, c); unknown != "" {
			return f.widen(r, unknown), true
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	names = slices.DeleteFunc(names, func(name string) bool { return len(name) > tiered.MaxKeySize }) // never cached
	if r.cache == "" {
		return tiered.Ref{Tags: names}, len(names) > 0
	}
	return tiered.Ref{Cache: r.cache, Keys: names}, len(names) > 0
}

// widen returns all that a rule could ever name.
func (f *Follower) widen(r *Rule, reason string) tiered.Ref {
	if r.cache == "" {
		f.warnings.warn("tiercache: invalidating every entry that has a tag", r.text, reason)
		return tiered.Ref{AllTags: true}
	}
	f.warnings.warn("tiercache: invalidating the whole cache", r.text, reason)
	return tiered.All(r.cache)
}
