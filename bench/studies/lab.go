package studies

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"sync"

	"github.com/tiercache/tiercache/internal/redistest"
)

// A lab is to a study what testing.T is to a test. It is a TB of its own so
// that one study's servers and clients are gone before the next is measured.
type lab struct {
	redistest.TB
	ctx      context.Context
	fail     context.CancelCauseFunc
	out      io.Writer
	cleanups []func()
}

// conduct runs study, and returns its first failure.
func conduct(ctx context.Context, tb redistest.TB, out io.Writer, study func(*lab)) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	l := &lab{TB: tb, ctx: ctx, fail: fail, out: out}
	var wg sync.WaitGroup
	wg.Go(func() { // on a goroutine that must is free to end
		defer l.cleanUp()
		study(l)
	})
	wg.Wait()
	return context.Cause(ctx)
}

// scope runs part of a study, and cleans up after that part.
func (l *lab) scope(part func(*lab)) { l.must(conduct(l.ctx, l.TB, l.out, part)) }

// must fails the study and ends the calling goroutine, unless err is nil.
func (l *lab) must(err error) {
	if err != nil {
		l.fail(err)
		runtime.Goexit()
	}
}

// together runs f on n goroutines, and waits for them.
func (l *lab) together(n int, f func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { f(i) })
	}
	wg.Wait()
	l.must(l.ctx.Err())
}

func (l *lab) Fatalf(format string, args ...any) { l.must(fmt.Errorf(format, args...)) }

func (l *lab) Cleanup(f func()) { l.cleanups = append(l.cleanups, f) }

func (l *lab) cleanUp() {
	for _, f := range l.cleanups {
		defer f() // the rest must run even if this one fails
	}
}
