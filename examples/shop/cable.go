package main

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/redis/go-redis/v9"
)

var errCut = errors.New("the network to Redis is down")

// A cable carries connections to Redis. Cutting it makes an outage for its
// clients, and for nobody else who uses that server.
type cable struct {
	mu    sync.Mutex
	isCut bool
	conns []net.Conn
}

// connect returns a client whose connections go through the cable.
func (c *cable) connect(options *redis.Options) *redis.Client {
	dial := redis.NewDialer(options)
	options.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if c.down() {
			return nil, errCut
		}
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return c.carry(conn)
	}
	options.DialerRetries = 1 // or each naive read would spend the outage redialling
	return redis.NewClient(options)
}

func (c *cable) down() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.isCut
}

func (c *cable) carry(conn net.Conn) (net.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isCut { // during the dial
		conn.Close()
		return nil, errCut
	}
	c.conns = append(c.conns, conn)
	return conn, nil
}

func (c *cable) cut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		conn.Close()
	}
	c.isCut, c.conns = true, nil
}

func (c *cable) mend() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isCut = false
}
