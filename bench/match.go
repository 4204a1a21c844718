package main

import (
	"context"
	"errors"
	"slices"
)

// A match is a workload and the contenders that enter it.
type match struct {
	*workload
	entrants []entrant
}

// An entrant is a contender bound to a type of key and of value.
type entrant struct {
	name string
	traits
	takeTurn func(context.Context, *turn) ([]sample, error)
}

// enter lets contenders of different types stand in one table of workloads.
func enter[K comparable, V any](kt keyType[K], m model[V], contenders []contender[K, V]) []entrant {
	var entrants []entrant
	for _, c := range contenders {
		entrants = append(entrants, entrant{c.name, c.traits, func(ctx context.Context, t *turn) ([]sample, error) {
			return takeTurn(ctx, t, c, kt, m)
		}})
	}
	return entrants
}

// reading enters every contender for plain reads of such keys and values.
func reading[K comparable, V any](kt keyType[K], m model[V]) []entrant {
	return enter(kt, m, readers[K, V]())
}

// without returns the entrants that have none of the names.
func without(entrants []entrant, names ...string) []entrant {
	return slices.DeleteFunc(slices.Clone(entrants), func(e entrant) bool { return slices.Contains(names, e.name) })
}

func plan(opts options) ([]match, error) {
	var matches []match
	for _, w := range selectWorkloads(opts.workloads) {
		entrants := slices.DeleteFunc(slices.Clone(w.field), func(e entrant) bool {
			return !w.admits(e.traits) || !slices.Contains(opts.contenders, e.name)
		})
		if len(entrants) > 0 {
			matches = append(matches, match{&w, entrants})
		}
	}
	if len(matches) == 0 {
		return nil, errors.New("no workload matches -workloads and suits -contenders; -h lists them")
	}
	return matches, nil
}
