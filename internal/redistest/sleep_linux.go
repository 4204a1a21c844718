package redistest

import (
	"context"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// newSleep returns a function that sleeps for a while, or until ctx ends. It uses
// the kernel's timer, because an idle Go program rounds its own up to a millisecond.
func newSleep(ctx context.Context) func(time.Duration) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		panic(err)
	}
	timer := os.NewFile(uintptr(fd), "timer")
	context.AfterFunc(ctx, func() { timer.Close() })
	raw, _ := timer.SyscallConn() // only a nil file has none
	return func(d time.Duration) {
		// Both fail only once the timer is closed.
		_ = raw.Control(func(fd uintptr) {
			_ = unix.TimerfdSettime(int(fd), 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil)
		})
		_, _ = timer.Read(make([]byte, 8))
	}
}
