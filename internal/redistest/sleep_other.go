//go:build !linux

package redistest

import (
	"context"
	"time"
)

func newSleep(ctx context.Context) func(time.Duration) {
	return func(d time.Duration) {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
}
