package http1

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/weir-limiter/weir/internal/bufferpool"
)

// connection is a socket with its buffers. It belongs either to the pool or to one exchange.
type connection struct {
	pool   *pool
	socket *net.TCPConn
	// input limits how much reader takes from socket, and output records whether writer failed in socket.
	input  io.LimitedReader
	output socketWriter
	reader *bufio.Reader
	writer *bufio.Writer

	// isReused says that the connection has been in the pool.
	isReused   bool
	releasedAt time.Time
}

func newConnection(p *pool, socket *net.TCPConn) *connection {
	c := &connection{pool: p, socket: socket, input: io.LimitedReader{R: socket}, output: socketWriter{socket: socket}}
	c.reader = bufio.NewReader(&c.input)
	c.writer = bufio.NewWriter(&c.output)
	return c
}

// close may be called at any time, and repeatedly. It ends the reads and writes that are blocked.
func (c *connection) close() { _ = c.socket.Close() }

// isIdle reports whether the upstream has neither closed c nor sent anything since its last response. Such bytes, a 408
// for example, would be taken for the response to the next request.
func (c *connection) isIdle() bool {
	raw, err := c.socket.SyscallConn()
	if err != nil || c.reader.Buffered() > 0 {
		return false
	}
	var readErr error
	err = raw.Control(func(descriptor uintptr) {
		var buffer [1]byte
		_, readErr = syscall.Read(int(descriptor), buffer[:]) // package net has made the socket non-blocking
	})
	return err == nil && readErr == syscall.EAGAIN
}

func (c *connection) writeRequest(r *http.Request) error {
	if err := r.Write(c.writer); err != nil {
		return err
	}
	return c.writer.Flush()
}

// socketWriter records the failure of a socket, which [http.Request.Write] does not tell from that of the request's body.
type socketWriter struct {
	socket    net.Conn
	hasFailed bool
}

func (w *socketWriter) Write(p []byte) (int, error) {
	n, err := w.socket.Write(p)
	w.hasFailed = w.hasFailed || err != nil
	return n, err
}

var copyBuffers bufferpool.Pool

// ReadFrom makes a [bufio.Writer] send each part of a body as it arrives, and not when its buffer is full.
func (w *socketWriter) ReadFrom(body io.Reader) (int64, error) {
	buffer := copyBuffers.Get()
	defer copyBuffers.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{w}, body, buffer) // the struct hides this method
}

// tunnel is the body of a 101 response: the connection itself, in both directions.
type tunnel struct{ connection *connection }

func (t tunnel) Read(p []byte) (int, error)  { return t.connection.reader.Read(p) }
func (t tunnel) Write(p []byte) (int, error) { return t.connection.socket.Write(p) }
func (t tunnel) Close() error                { return t.connection.socket.Close() }

// CloseWrite lets ReverseProxy pass on a client's half-close.
func (t tunnel) CloseWrite() error { return t.connection.socket.CloseWrite() }
