// Package faultproxy is a TCP proxy on loopback that injects latency, partitions and lost replies. Tests and
// benchmarks put it in front of a real server.
package faultproxy

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	readBufferSize = 64 << 10
	// maxQueuedSegments bounds the data in transit in one direction of a connection. It is far above what a
	// pipelining client writes in one latency period, so a full queue does not add to the latency.
	maxQueuedSegments = 1024
)

// Proxy forwards connections to one server. Its methods are safe for concurrent use.
type Proxy struct {
	// Addr is the address that clients connect to.
	Addr string

	target          atomic.Pointer[string]
	latency, jitter atomic.Int64
	repliesToDrop   atomic.Int32
	// partitionEnd is nil, or is closed when the latest partition ends.
	partitionEnd atomic.Pointer[chan struct{}]
}

// segment is the result of one read, in transit until deliverAt.
type segment struct {
	data      []byte
	deliverAt time.Time
}

// Start forwards connections to target until ctx is done, and then closes them.
func Start(ctx context.Context, target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	p := &Proxy{Addr: listener.Addr().String()}
	p.Redirect(target)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serveClient(ctx, client)
		}
	}()
	return p, nil
}

// Redirect sends new connections to target, as a changed DNS record does. Open connections are unaffected.
func (p *Proxy) Redirect(target string) { p.target.Store(&target) }

// Partition holds all data, without notifying either end, until restore is called. The data is delivered then.
func (p *Proxy) Partition() (restore func()) {
	end := make(chan struct{})
	p.partitionEnd.Store(&end)
	return sync.OnceFunc(func() { close(end) })
}

// AddLatency delays data by oneWay in each direction until restore is called. The delays of pipelined writes
// overlap, as they do on a network. The runtime's timers may add up to 1 ms in each direction.
func (p *Proxy) AddLatency(oneWay time.Duration) (restore func()) {
	p.latency.Store(int64(oneWay))
	return func() { p.latency.Store(0) }
}

// AddJitter adds a uniformly random delay of up to maxDelay in each direction until restore is called. Data is
// never reordered.
func (p *Proxy) AddJitter(maxDelay time.Duration) (restore func()) {
	p.jitter.Store(int64(maxDelay))
	return func() { p.jitter.Store(0) }
}

// DropReplies closes the connection instead of delivering each of the server's next count replies.
func (p *Proxy) DropReplies(count int) { p.repliesToDrop.Store(int32(count)) }

// IsDroppingReplies reports whether [Proxy.DropReplies] has replies left to drop.
func (p *Proxy) IsDroppingReplies() bool { return p.repliesToDrop.Load() > 0 }

func (p *Proxy) serveClient(ctx context.Context, client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", *p.target.Load())
	if err != nil {
		return
	}
	defer server.Close()
	p.relay(ctx, client, server)
}

// relay returns when ctx is done or either direction has ended.
func (p *Proxy) relay(ctx context.Context, client, server io.ReadWriter) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		p.deliver(ctx, server, p.receive(ctx, client), false)
	}()
	go func() {
		defer cancel()
		p.deliver(ctx, client, p.receive(ctx, server), true)
	}()
	<-ctx.Done()
}

// receive timestamps data as it arrives. A final segment without data carries the end of the stream, which is
// thereby subject to the same faults.
func (p *Proxy) receive(ctx context.Context, source io.Reader) <-chan segment {
	queue := make(chan segment, maxQueuedSegments)
	go func() {
		buffer := make([]byte, readBufferSize)
		for {
			size, _ := source.Read(buffer) // A connection returns no data with an error.
			delay := time.Duration(p.latency.Load() + rand.Int64N(p.jitter.Load()+1))
			select {
			case queue <- segment{bytes.Clone(buffer[:size]), time.Now().Add(delay)}:
			case <-ctx.Done():
				return
			}
			if size == 0 {
				return
			}
		}
	}()
	return queue
}

func (p *Proxy) deliver(ctx context.Context, destination io.Writer, queue <-chan segment, isReply bool) {
	for {
		var next segment
		select {
		case next = <-queue:
		case <-ctx.Done():
			return
		}
		select {
		case <-time.After(time.Until(next.deliverAt)):
		case <-ctx.Done():
			return
		}
		if end := p.partitionEnd.Load(); end != nil {
			select {
			case <-*end:
			case <-ctx.Done():
				return
			}
		}
		if len(next.data) == 0 || isReply && p.takeDroppedReply() {
			return
		}
		if _, err := destination.Write(next.data); err != nil {
			return
		}
	}
}

func (p *Proxy) takeDroppedReply() bool {
	return p.IsDroppingReplies() && p.repliesToDrop.Add(-1) >= 0
}
