package redistest

import (
	"bufio"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A link queues this much in each direction before it pushes back on the sender.
const (
	chunkSize   = 32 << 10
	queueLength = 1024
)

// A link is one client's connection through a [Proxy].
type link struct {
	faults     func() faults
	cut        func()
	subscriber atomic.Bool
}

// A chunk is bytes on their way.
type chunk struct {
	data    []byte
	due     time.Time
	mutable bool // whole replies to a subscriber
}

// run relays until both sides have hung up, or the link is cut.
func (l *link) run(ctx context.Context, client *net.TCPConn, target string) {
	defer l.cut()
	l.awaitPassage(ctx) // A black hole hides even that the server is gone.
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	server := conn.(*net.TCPConn)
	defer server.Close()
	defer context.AfterFunc(ctx, func() { server.Close() })()

	commands, replies := make(chan chunk, queueLength), make(chan chunk, queueLength)
	var wg sync.WaitGroup
	wg.Go(func() { l.readCommands(client, commands) })
	wg.Go(func() { l.deliver(ctx, commands, server) })
	wg.Go(func() { l.readReplies(server, replies) })
	wg.Go(func() { l.deliver(ctx, replies, client) })
	wg.Wait()
}

func (l *link) readCommands(client net.Conn, out chan<- chunk) {
	defer close(out)
	r := bufio.NewReaderSize(client, chunkSize)
	var detector subscribeDetector
	for hasMore(r) {
		data := readBuffered(r)
		if !l.subscriber.Load() && detector.scan(data) {
			l.subscriber.Store(true)
		}
		out <- chunk{data: data}
	}
}

func (l *link) readReplies(server net.Conn, out chan<- chunk) {
	defer close(out)
	r := bufio.NewReaderSize(server, chunkSize)
	for hasMore(r) {
		// Clients subscribe on a connection with no reply outstanding, so the
		// first byte after that begins a reply.
		c := chunk{mutable: l.subscriber.Load()}
		if c.mutable {
			var err error
			if c.data, err = readWholeReplies(r); err != nil {
				return
			}
		} else {
			c.data = readBuffered(r)
		}
		c.due = time.Now().Add(l.faults().delay)
		out <- c
	}
}

// deliver writes chunks to dst as the faults allow, and then passes on the
// hang-up.
func (l *link) deliver(ctx context.Context, chunks <-chan chunk, dst *net.TCPConn) {
	sleep := sync.OnceValue(func() func(time.Duration) { return newSleep(ctx) })
	for c := range chunks {
		if wait := time.Until(c.due); wait > 0 {
			sleep()(wait)
		}
		l.awaitPassage(ctx)
		if ctx.Err() != nil || c.mutable && l.faults().muted {
			continue
		}
		// A failed write must not end the link: the commands of a client that
		// is gone may still be on their way to the server.
		_, _ = dst.Write(c.data)
	}
	l.awaitPassage(ctx)
	_ = dst.CloseWrite()
}

// awaitPassage blocks during a black hole, unless the link is cut.
func (l *link) awaitPassage(ctx context.Context) {
	if healed := l.faults().healed; healed != nil {
		select {
		case <-healed:
		case <-ctx.Done():
		}
	}
}

// hasMore blocks until r has a byte or has ended.
func hasMore(r *bufio.Reader) bool {
	_, err := r.Peek(1)
	return err == nil
}

func readBuffered(r *bufio.Reader) []byte {
	data := make([]byte, r.Buffered())
	n, _ := r.Read(data) // Served from the buffer, so it cannot fail.
	return data[:n]
}
