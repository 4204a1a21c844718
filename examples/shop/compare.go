package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"
)

// patience ends an incident whose script waits for something that never comes.
const patience = 15 * time.Second

// An outcome is the counts of one incident under each design, in the same order.
type outcome struct{ naive, coherent []count }

// compare runs every incident, and prints each one's counts as it ends.
func compare(ctx context.Context, out io.Writer, s *sandbox) error {
	fmt.Fprintf(out, "%d HTTP replicas over SQLite and %s.\n\n", replicas, s.redisName())
	fmt.Fprintf(out, "%-52s %8s %10s\n", "", "naive", "tiercache")
	for _, in := range incidents {
		o, err := in.run(ctx, s)
		if err != nil {
			return err
		}
		fmt.Fprintln(out, in.title)
		for i, c := range o.naive {
			fmt.Fprintf(out, "    %-48s %8d %10d\n", c.what, c.n, o.coherent[i].n)
		}
	}
	fmt.Fprintln(out, "\nnaive: a local map with a TTL, then Redis GET, query and SET; DEL after a write.")
	return nil
}

// run plays the incident on a fleet of each design. They run side by side, since
// a script spends most of its time waiting.
func (in incident) run(ctx context.Context, s *sandbox) (o outcome, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("%q did not end within %v", in.title, patience))
	defer cancel()

	group, ctx := errgroup.WithContext(ctx)
	play := func(d design, counts *[]count) {
		group.Go(func() error {
			return withFleet(ctx, s, d, in.setup, func(ctx context.Context, f *fleet) { *counts = in.script(ctx, f) })
		})
	}
	play(newNaive, &o.naive)
	play(newCoherent, &o.coherent)
	err = group.Wait()
	return o, err
}
