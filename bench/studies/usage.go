package studies

import (
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tiercache/tiercache/internal/redistest"
)

// usage is what Redis and this process have spent. Times are in seconds.
type usage struct {
	elapsed, commands, netBytes, redisCPU, ownCPU float64
}

// spent returns the usage of the time that f takes.
func spent(l *lab, server *redistest.Server, f func()) usage {
	start := time.Now()
	read := func() usage {
		var own unix.Rusage
		l.must(unix.Getrusage(unix.RUSAGE_SELF, &own))
		return usage{
			elapsed:  time.Since(start).Seconds(),
			commands: info(l, server, "Stats", "total_commands_processed"),
			netBytes: info(l, server, "Stats", "total_net_input_bytes", "total_net_output_bytes"),
			redisCPU: info(l, server, "CPU", "used_cpu_user", "used_cpu_sys"),
			ownCPU:   time.Duration(own.Utime.Nano() + own.Stime.Nano()).Seconds(),
		}
	}
	before := read()
	f()
	return read().plus(-1, before)
}

// plus returns u + k*v.
func (u usage) plus(k float64, v usage) usage {
	return usage{
		elapsed:  u.elapsed + k*v.elapsed,
		commands: u.commands + k*v.commands,
		netBytes: u.netBytes + k*v.netBytes,
		redisCPU: u.redisCPU + k*v.redisCPU,
		ownCPU:   u.ownCPU + k*v.ownCPU,
	}
}

func (u usage) per(n float64) usage { return usage{}.plus(1/n, u) }

// info returns the sum of some fields of one section of INFO.
func info(l *lab, server *redistest.Server, section string, fields ...string) (sum float64) {
	reply := server.Client().InfoMap(l.ctx, section)
	l.must(reply.Err())
	for _, field := range fields {
		n, err := strconv.ParseFloat(reply.Item(section, field), 64)
		l.must(err)
		sum += n
	}
	return sum
}
