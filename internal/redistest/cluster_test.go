package redistest

import (
	"fmt"
	"testing"

	"github.com/redis/go-redis/v9"
)

func startCluster(t *testing.T, replicas bool) *Cluster {
	t.Helper()
	if testing.Short() {
		t.Skip("a cluster takes seconds to form")
	}
	t.Parallel()
	return StartCluster(t, replicas)
}

func TestClusterMoveSlot(t *testing.T) {
	c := startCluster(t, false)
	rdb := redis.NewClusterClient(c.Options())
	defer rdb.Close()
	const keys = 250
	for i := range keys {
		set(t, rdb, fmt.Sprint("{a}", i), "v")
	}

	from, to := c.PrimaryOf("a"), c.Servers()[0]
	if from == to {
		t.Fatal("the slot is already on the target")
	}
	c.MoveSlot(c.Slot("a"), to)
	if c.PrimaryOf("a") != to {
		t.Fatal("the slot did not move")
	}
	if n := to.Client().DBSize(t.Context()).Val(); n != keys {
		t.Fatalf("%d keys moved, want %d", n, keys)
	}
	wantValue(t, rdb, "{a}0", "v")
}

func TestClusterFailover(t *testing.T) {
	c := startCluster(t, true)
	first := c.PrimaryOf("k")
	second := c.ReplicaOf(first)
	set(t, first.Client(), "k", "v")

	c.Failover(first)
	if c.PrimaryOf("k") != second || c.ReplicaOf(second) != first {
		t.Fatal("the roles were not swapped")
	}
	wantValue(t, second.Client(), "k", "v")

	second.Kill()
	c.AwaitHealthy()
	wantValue(t, first.Client(), "k", "v")

	second.Restart()
	c.AwaitHealthy()
	if c.ReplicaOf(first) != second {
		t.Fatal("the restarted primary did not become the replica")
	}

	c.MoveSlot(c.Slot("k"), c.PrimaryOf("a"))
	wantValue(t, c.PrimaryOf("a").Client(), "k", "v")
}
