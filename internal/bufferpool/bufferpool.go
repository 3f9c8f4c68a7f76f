// Package bufferpool reuses the buffers with which a reverse proxy copies bodies.
package bufferpool

import "sync"

// copyBuffer has the size that ReverseProxy would allocate for each request.
type copyBuffer = [32 << 10]byte

// Pool implements [net/http/httputil.BufferPool]. The zero value is ready.
type Pool struct{ pool sync.Pool }

// Get returns a buffer of 32 KiB.
func (p *Pool) Get() []byte {
	if buffer, ok := p.pool.Get().(*copyBuffer); ok {
		return buffer[:]
	}
	return new(copyBuffer)[:]
}

// Put takes back a result of [Pool.Get].
func (p *Pool) Put(buffer []byte) { p.pool.Put((*copyBuffer)(buffer)) }
