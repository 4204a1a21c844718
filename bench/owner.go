package main

import (
	"fmt"
	"os"
	"slices"
)

// An owner stands in for the test that redistest expects.
type owner struct {
	cleanups []func()
}

func (o *owner) Helper() {}

func (o *owner) Cleanup(f func()) { o.cleanups = append(o.cleanups, f) }

func (o *owner) Skipf(format string, args ...any) { o.Fatalf(format, args...) }

func (o *owner) Fatalf(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "bench:", fmt.Sprintf(format, args...))
	o.close()
	os.Exit(1)
}

func (o *owner) TempDir() string {
	dir, err := os.MkdirTemp("", "tiercache-bench-")
	if err != nil {
		o.Fatalf("%v", err)
	}
	o.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (o *owner) close() {
	cleanups := o.cleanups
	o.cleanups = nil // one of them may call Fatalf
	for _, f := range slices.Backward(cleanups) {
		f()
	}
}
