package redistest

import (
	"testing"

	"github.com/redis/go-redis/v9"
)

func TestSentinel(t *testing.T) {
	if testing.Short() {
		t.Skip("failovers take seconds")
	}
	t.Parallel()
	g := StartSentinel(t)
	first, second := g.Primary(), g.Replica()
	c := redis.NewFailoverClient(g.Options())
	defer c.Close()

	set(t, c, "k", "1")
	g.AwaitReplication()
	wantValue(t, second.Client(), "k", "1")

	g.Failover()
	if g.Primary() != second {
		t.Fatal("the replica was not promoted")
	}
	set(t, second.Client(), "k", "2")
	g.AwaitReplication()
	wantValue(t, first.Client(), "k", "2")

	second.Kill()
	if g.AwaitPrimary(second) != first {
		t.Fatal("the survivor was not promoted")
	}
	set(t, first.Client(), "k", "3")
	second.Restart()
	g.AwaitReplication()
	wantValue(t, second.Client(), "k", "3")
	wantValue(t, c, "k", "3")
}
