package redistest

import (
	"context"
	"net"
	"sync"
	"time"
)

// Proxy is a TCP proxy that injects network faults between clients and one
// server. Faults add up, and last until [Proxy.Heal]. TLS passes through, but
// hides which connections are subscribers.
type Proxy struct {
	tb     TB
	addr   string
	target string
	wg     sync.WaitGroup

	mu       sync.Mutex
	listener net.Listener // nil while refusing
	links    map[*link]struct{}
	faults   faults
}

type faults struct {
	healed chan struct{} // non-nil during a black hole, closed at its end
	delay  time.Duration
	muted  bool
}

// NewProxy starts a proxy to the host:port target, with no fault.
func NewProxy(tb TB, target string) *Proxy {
	tb.Helper()
	l := listen(tb)
	p := &Proxy{tb: tb, addr: l.Addr().String(), target: target, listener: l, links: map[*link]struct{}{}}
	p.wg.Go(func() { p.accept(l) })
	tb.Cleanup(func() {
		p.Refuse()
		p.wg.Wait()
	})
	return p
}

// Addr returns the host:port that clients should dial.
func (p *Proxy) Addr() string { return p.addr }

// Blackhole holds back all bytes in both directions. Connections stay open,
// and new ones are accepted.
func (p *Proxy) Blackhole() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.faults.healed == nil {
		p.faults.healed = make(chan struct{})
	}
}

// Refuse closes every connection, dropping any bytes held, and refuses new ones.
func (p *Proxy) Refuse() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener != nil {
		p.listener.Close()
		p.listener = nil
	}
	for l := range p.links {
		l.cut()
	}
}

// SetDelay adds d to every round trip without limiting throughput. All of it
// falls on the server's replies and messages: an idle Go process rounds a
// short sleep up to a millisecond, and two halves would pay that twice.
func (p *Proxy) SetDelay(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults.delay = d
}

// MuteSubscribers drops all that the server sends to connections that have
// subscribed, now or later. It drops whole replies, so those connections work
// again after [Proxy.Heal], with no sign of what they missed.
func (p *Proxy) MuteSubscribers() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults.muted = true
}

// CutSubscribers closes the connections that have subscribed so far.
func (p *Proxy) CutSubscribers() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		if l.subscriber.Load() {
			l.cut()
		}
	}
}

// Heal ends every fault. Held bytes are then delivered, so a command may run
// long after its client gave up and hung up.
func (p *Proxy) Heal() {
	p.tb.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.faults.healed != nil {
		close(p.faults.healed)
	}
	p.faults = faults{}
	if p.listener == nil {
		l, err := net.Listen("tcp", p.addr)
		must(p.tb, "reopen the proxy", err)
		p.listener = l
		p.wg.Go(func() { p.accept(l) })
	}
}

func (p *Proxy) current() faults {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.faults
}

func (p *Proxy) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		ctx, cut := context.WithCancel(context.Background())
		l := &link{faults: p.current, cut: func() {
			cut()
			client.Close()
		}}

		p.mu.Lock()
		p.links[l] = struct{}{}
		if p.listener != listener { // Refuse came just after Accept.
			l.cut()
		}
		p.mu.Unlock()

		p.wg.Go(func() {
			l.run(ctx, client.(*net.TCPConn), p.target)
			p.mu.Lock()
			defer p.mu.Unlock()
			delete(p.links, l)
		})
	}
}
