package studies

import (
	"iter"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// patience bounds the wait for something that should take an instant.
const patience = 30 * time.Second

type latencies []time.Duration

func (s latencies) percentile(p int) time.Duration {
	slices.Sort(s)
	return s[(len(s)-1)*p/100]
}

func (l *lab) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-l.ctx.Done():
	}
	l.must(l.ctx.Err())
}

// pace counts from zero at a steady rate, catching up when it falls behind.
func (l *lab) pace(perSecond int) iter.Seq[int] {
	return func(yield func(int) bool) {
		start := time.Now()
		for i := 0; yield(i); i++ {
			l.sleep(time.Until(start.Add(time.Duration(i+1) * time.Second / time.Duration(perSecond))))
		}
	}
}

// await returns the time at which done was first asked and said yes.
//
// Spinning would take a core from what is being timed, and time.Sleep rounds up
// to a millisecond in an idle process, so it naps in the kernel instead.
func (l *lab) await(what string, done func() bool) time.Time {
	for start := time.Now(); time.Since(start) < patience; {
		runtime.Gosched()
		if asked := time.Now(); done() {
			return asked
		}
		l.must(l.ctx.Err())
		_, _ = unix.Select(0, nil, nil, nil, &unix.Timeval{Usec: 10}) // a signal only shortens the nap
	}
	l.Fatalf("waited %v for %s", patience, what)
	return time.Time{}
}
