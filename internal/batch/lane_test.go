package batch

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tiercache/tiercache/internal/tasks"
)

// A rig is a Lane whose trips the test sees and ends.
type rig struct {
	*Lane[int, int]
	t     *testing.T
	trips chan []int
	reply chan struct{}
}

func inRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		group := tasks.NewGroup()
		r := &rig{t: t, trips: make(chan []int, 10), reply: make(chan struct{})}
		r.Lane = NewLane(group, Limits{Items: 3, Bytes: 4 * heavy, Timeout: time.Second}, func(_ context.Context, in []int) ([]int, error) {
			r.trips <- in
			<-r.reply
			return in, nil
		})
		test(r)
		close(r.reply)
		group.Stop(time.Hour)
	})
}

func (r *rig) send(item, bytes int) Ticket[int, int] {
	ticket, err := r.Add(item, bytes)
	if err != nil {
		r.t.Fatal(err)
	}
	ticket.Send()
	synctest.Wait()
	return ticket
}

func TestWhatQueuesUpLeavesTogether(t *testing.T) {
	inRig(t, func(r *rig) {
		tickets := map[int]Ticket[int, int]{}
		for _, add := range [][2]int{{1, 1}, {2, 1}, {3, 1}, {4, 1}, {5, heavy}, {5, heavy}, {6, 4 * heavy}} {
			tickets[add[0]] = r.send(add[0], add[1])
		}
		for _, want := range [][]int{{1}, {2, 3, 4}, {5}, {6}} {
			if got := <-r.trips; !slices.Equal(got, want) {
				r.t.Errorf("sent %v, want %v", got, want)
			}
			r.reply <- struct{}{}
		}
		for item, ticket := range tickets {
			if got, err := ticket.Wait(r.t.Context()); got != item || err != nil {
				r.t.Errorf("item %d got %d, %v", item, got, err)
			}
		}
	})
}

func TestOneTimeoutFailsTheWholeQueue(t *testing.T) {
	inRig(t, func(r *rig) {
		start := time.Now()
		var last Ticket[int, int]
		for item := range 10 {
			last = r.send(item, 1)
		}
		if _, err := last.Wait(r.t.Context()); !errors.Is(err, ErrTimeout) || time.Since(start) != time.Second {
			r.t.Errorf("got %v after %v", err, time.Since(start))
		}
		<-r.trips
		r.send(99, 1)
		if got := <-r.trips; !slices.Equal(got, []int{99}) {
			r.t.Errorf("sent %v past the stuck sender", got)
		}
	})
}

func TestQueueIsBounded(t *testing.T) {
	inRig(t, func(r *rig) {
		for item := range 3 * MaxQueued {
			if _, err := r.Add(item, 1); err != nil {
				r.t.Fatal(err)
			}
		}
		if _, err := r.Add(-1, 1); !errors.Is(err, ErrBacklog) {
			r.t.Errorf("got %v", err)
		}
	})
}
