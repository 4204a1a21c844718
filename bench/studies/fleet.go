package studies

import (
	"fmt"
	"time"

	"github.com/tiercache/tiercache/internal/redistest"
)

const (
	fleetIdleTime      = 3 * time.Second
	fleetRate          = 50 // invalidations a second
	fleetInvalidations = 150
	projectedClients   = 1000
)

// A fleetCost is what some number of clients cost.
type fleetCost struct {
	clients, connections int
	idle                 usage // per second
	invalidation         usage // each, over and above idle
	lags                 latencies
}

func fleet(l *lab) {
	var costs []fleetCost
	for _, clients := range []int{10, 100, 500} {
		l.scope(func(l *lab) { costs = append(costs, measureFleet(l, clients)) })
	}
	costs = append(costs, extrapolate(costs[1], costs[2], projectedClients))

	l.table("An idle fleet",
		"Commands include those that scripts run. CPU is a share of one core. The last row is extrapolated.",
		"Clients", "Connections", "Commands a second", "Network a second", "Redis CPU", "Redis CPU per client", "Own CPU per client")
	for _, c := range costs {
		each := c.idle.per(float64(c.clients))
		l.row(c.clients, c.connections, int(c.idle.commands), byteSize(c.idle.netBytes), share(c.idle.redisCPU),
			seconds(each.redisCPU)+"/s", seconds(each.ownCPU)+"/s")
	}

	l.table("One invalidation in a fleet",
		fmt.Sprintf("At %d a second, less the idle cost. The ceiling is the rate that would fill one Redis core, "+
			"were no messages to share a write. All clients share this process's cores, which lengthens the lag. "+
			"The last row is extrapolated.", fleetRate),
		"Clients", "Redis CPU", "Network", "Ceiling a second", "Lag to the last client: p50", "p99")
	for _, c := range costs {
		var p50, p99 any = "", ""
		if c.lags != nil {
			p50, p99 = c.lags.percentile(50), c.lags.percentile(99)
		}
		l.row(c.clients, seconds(c.invalidation.redisCPU), byteSize(c.invalidation.netBytes),
			int((1-c.idle.redisCPU)/c.invalidation.redisCPU), p50, p99)
	}
}

func seconds(s float64) string { return format(time.Duration(s * float64(time.Second))) }

func measureFleet(l *lab, clients int) fleetCost {
	server := redistest.Start(l)
	connections := func() int { return int(info(l, server, "Clients", "connected_clients")) }
	observers := connections()

	cfg := config(newInt)
	cfg.LocalBytes = 1 << 20 // the fixed heap of a cache grows with this
	nodes := make([]node[int], clients)
	for i := range nodes {
		nodes[i] = newNode(l, server.Addr(), cfg)
		nodes[i].fill(fleetInvalidations)
	}
	l.sleep(time.Second) // for the fleet to go idle

	idle := spent(l, server, func() { l.sleep(fleetIdleTime) })
	cost := fleetCost{clients: clients, connections: connections() - observers, idle: idle.per(idle.elapsed)}
	busy := spent(l, server, func() { cost.lags = broadcast(l, nodes) })
	cost.invalidation = busy.plus(-busy.elapsed, cost.idle).per(fleetInvalidations)
	return cost
}

// broadcast invalidates the nodes' entries one by one, and times how long each
// takes to leave the last node. It watches sizes, since a Get would go on to Redis.
func broadcast(l *lab, nodes []node[int]) (lags latencies) {
	for id := range l.pace(fleetRate) {
		if id == fleetInvalidations {
			break
		}
		start, waiting := time.Now(), nodes
		nodes[0].invalidate(id)
		l.await("an invalidation", func() bool {
			for len(waiting) > 0 && waiting[0].Stats().LocalEntries < fleetInvalidations-id {
				waiting = waiting[1:]
			}
			return len(waiting) == 0
		})
		lags = append(lags, time.Since(start))
	}
	return lags
}

// extrapolate follows the line through a and b to that many clients.
func extrapolate(a, b fleetCost, clients int) fleetCost {
	k := float64(clients-b.clients) / float64(b.clients-a.clients)
	return fleetCost{
		clients:      clients,
		connections:  b.connections + int(k*float64(b.connections-a.connections)),
		idle:         b.idle.plus(k, b.idle.plus(-1, a.idle)),
		invalidation: b.invalidation.plus(k, b.invalidation.plus(-1, a.invalidation)),
	}
}
