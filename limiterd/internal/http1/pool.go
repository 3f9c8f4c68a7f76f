package http1

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"
)

// Config has the upstream's address and the limits on connections to it.
type Config struct {
	// Address is HOST:PORT.
	Address            string
	Dialer             *net.Dialer
	IdleTimeout        time.Duration
	MaxIdleConnections int
}

// pool holds the idle connections to the upstream.
type pool struct {
	config  Config
	dialCtx context.Context
	// handoff passes a released connection to a request that is waiting for a dial.
	handoff chan *connection

	mu sync.Mutex
	// idle is in order of release. The last is reused first, so that a surplus expires.
	idle []*connection
	// expiryTimer is nil unless closeExpired is scheduled.
	expiryTimer *time.Timer
	isClosed    bool
}

// acquire returns a connection that the upstream has not closed.
func (p *pool) acquire(ctx context.Context) (*connection, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	for {
		c := p.popIdle()
		if c == nil {
			var err error
			if c, err = p.waitForConnection(ctx); err != nil || !c.isReused {
				return c, err
			}
		}
		if c.isIdle() {
			return c, nil
		}
		c.close()
	}
}

func (p *pool) popIdle() *connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return nil
	}
	c := p.idle[last]
	p.idle = slices.Delete(p.idle, last, last+1)
	return c
}

// waitForConnection dials, but takes a connection that is released first. Requests then keep flowing while dials are
// slow, as they are with a full accept queue or without DNS.
func (p *pool) waitForConnection(ctx context.Context) (*connection, error) {
	type dialResult struct {
		connection *connection
		err        error
	}
	dialed := make(chan dialResult)
	returned := make(chan struct{})
	defer close(returned)
	go func() {
		c, err := p.dial(p.dialCtx)
		select {
		case dialed <- dialResult{c, err}:
		case <-returned:
			if err == nil {
				p.release(c)
			}
		}
	}()
	select {
	case result := <-dialed:
		return result.connection, result.err
	case c := <-p.handoff:
		return c, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (p *pool) dial(ctx context.Context) (*connection, error) {
	socket, err := p.config.Dialer.DialContext(ctx, "tcp", p.config.Address)
	if err != nil {
		return nil, err
	}
	return newConnection(p, socket.(*net.TCPConn)), nil
}

// release makes c available to other requests, or closes it if the pool is full.
func (p *pool) release(c *connection) {
	c.isReused = true
	select {
	case p.handoff <- c:
	default:
		if !p.pushIdle(c) {
			c.close()
		}
	}
}

func (p *pool) pushIdle(c *connection) (isPushed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.isClosed || len(p.idle) >= p.config.MaxIdleConnections {
		return false
	}
	c.releasedAt = time.Now()
	p.idle = append(p.idle, c)
	if p.expiryTimer == nil {
		p.expiryTimer = time.AfterFunc(p.config.IdleTimeout, p.closeExpired)
	}
	return true
}

// closeExpired closes the connections that have been idle for IdleTimeout, and schedules itself for the next one.
func (p *pool) closeExpired() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expiryTimer = nil
	for len(p.idle) > 0 {
		oldest := p.idle[0]
		if timeLeft := p.config.IdleTimeout - time.Since(oldest.releasedAt); timeLeft > 0 {
			p.expiryTimer = time.AfterFunc(timeLeft, p.closeExpired)
			return
		}
		oldest.close()
		p.idle = slices.Delete(p.idle, 0, 1)
	}
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isClosed = true
	if p.expiryTimer != nil {
		p.expiryTimer.Stop()
	}
	for _, c := range p.idle {
		c.close()
	}
	p.idle = nil
}
