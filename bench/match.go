package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A match is a workload and the contenders that enter it.
type match struct {
	*workload
	entrants []entrant
}

// An entrant is a contender bound to a type of value.
type entrant struct {
	name string
	traits
	takeTurn func(context.Context, *turn) (sample, error)
}

// A valueType lets models of different types stand in one table of workloads.
type valueType interface {
	entrants() []entrant
}

func (m model[V]) entrants() []entrant {
	var entrants []entrant
	for _, c := range contenders[V]() {
		entrants = append(entrants, entrant{c.name, c.traits, func(ctx context.Context, t *turn) (sample, error) {
			return takeTurn(ctx, t, c, m)
		}})
	}
	return entrants
}

func plan(opts options) ([]match, error) {
	var matches []match
	for _, w := range workloads {
		entrants := slices.DeleteFunc(w.values.entrants(), func(e entrant) bool {
			return !w.admits(e.traits) || !slices.Contains(opts.contenders, e.name)
		})
		if opts.workloads.MatchString(w.name) && len(entrants) > 0 {
			matches = append(matches, match{&w, entrants})
		}
	}
	if len(matches) == 0 {
		return nil, errors.New("no workload matches -workloads and suits -contenders; -h lists them")
	}
	return matches, nil
}

// A referee runs matches.
type referee struct {
	server   *server
	profiler *profiler
	rounds   int
	duration time.Duration
}

func (r *referee) play(ctx context.Context, m match) (result, error) {
	bar := newProgress(r.rounds * len(m.entrants))
	defer bar.close()

	res := result{workload: m.workload}
	for _, e := range m.entrants {
		res.scores = append(res.scores, score{name: e.name, traits: e.traits})
	}
	traffic := newTraffic(m.workload)
	for round := range r.rounds {
		for place := range m.entrants {
			i := (round + place) % len(m.entrants)
			e := m.entrants[i]
			t := &turn{workload: m.workload, traffic: traffic, server: r.server, duration: r.duration}
			if e.name == subjectName {
				t.profiler = r.profiler
			}

			bar.begin(m.name, e.name)
			s, err := e.takeTurn(ctx, t)
			if err != nil {
				return res, fmt.Errorf("%s, %s: %w", m.name, e.name, err)
			}
			bar.advance()
			res.scores[i].samples = append(res.scores[i].samples, s)
		}
	}
	return res, nil
}
