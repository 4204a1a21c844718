package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

// attempts is how often a turn may fail its audit: one stall of the machine can
// rightly send a cache's reads elsewhere.
const attempts = 3

// A referee runs matches.
type referee struct {
	servers  *servers
	profiler *profiler
	rounds   int
	duration time.Duration
}

func (r *referee) play(ctx context.Context, m match) (result, error) {
	rounds, laps := r.rounds, 1
	if m.setUpOnce {
		rounds, laps = 1, r.rounds
	}
	bar := newProgress(rounds * len(m.entrants))
	defer bar.close()

	res := result{workload: m.workload}
	for _, e := range m.entrants {
		res.scores = append(res.scores, score{name: e.name, traits: e.traits})
	}
	scripts := newScripts(m.workload)
	for round := range rounds {
		for place := range m.entrants {
			i := (round + place) % len(m.entrants)
			e := m.entrants[i]
			bar.begin(m.name, e.name)
			samples, err := r.giveTurn(ctx, m.workload, e, scripts, laps)
			if err != nil {
				return res, fmt.Errorf("%s, %s: %w", m.name, e.name, err)
			}
			bar.advance()
			res.scores[i].samples = append(res.scores[i].samples, samples...)
		}
	}
	return res, nil
}

func (r *referee) giveTurn(ctx context.Context, w *workload, e entrant, scripts [][]step, laps int) ([]sample, error) {
	for attempt := 1; ; attempt++ {
		t := &turn{workload: w, scripts: scripts, server: r.servers.get(w.topology), duration: r.duration, laps: laps}
		if e.name == subjectName {
			t.profiler = r.profiler
		}
		samples, err := e.takeTurn(ctx, t)
		if !errors.Is(err, errAudit) || attempt == attempts {
			return samples, err
		}
		fmt.Fprintf(os.Stderr, "bench: %s, %s: %v; trying again\n", w.name, e.name, err)
	}
}
