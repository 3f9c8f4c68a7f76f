package checkhttp

import (
	"errors"
	"sync"
	"syscall"
	"time"

	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/limiterd/internal/entrypoint"
)

// checkContext is the context of a check. fasthttp's own is canceled as soon as a shutdown begins, and never for a
// disconnect. This one costs nothing until a check has to wait.
type checkContext struct {
	exchange *exchange
	// deadline is valid once readHeader is done, and zero without a timeout.
	deadline   time.Time
	readHeader sync.Once
}

// Deadline is the caller's wire.TimeoutHeader from the first call, less a quarter for the response's way back.
func (c *checkContext) Deadline() (deadline time.Time, isSet bool) {
	c.readHeader.Do(func() {
		header := c.exchange.getHeader(wire.TimeoutHeader)
		if header == "" {
			return // ParseDuration would allocate an error
		}
		timeout, err := time.ParseDuration(header)
		if err == nil && timeout > 0 {
			c.deadline = time.Now().Add(timeout - min(timeout/4, maxResponseMargin))
		}
	})
	return c.deadline, !c.deadline.IsZero()
}

// maxResponseMargin is above the round trip and the scheduling delay between a gateway and a worker.
const maxResponseMargin = 100 * time.Millisecond

// Done never closes, because the limiter keeps to Deadline by itself.
func (*checkContext) Done() <-chan struct{} { return nil }
func (*checkContext) Err() error            { return nil }
func (*checkContext) Value(any) any         { return nil }

// IsDisconnected implements limiter.DisconnectDetector, by peeking at the socket. It also keeps the watchdog from timing
// out a connection whose check is queued.
func (c *checkContext) IsDisconnected() (isClosed bool) {
	conn := unwrapConnection(c.exchange.Conn())
	conn.setTimeout(entrypoint.ReadTimeout)
	socket, ok := conn.Conn.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := socket.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			byteCount, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
			isClosed = err == nil && byteCount == 0 || errors.Is(err, syscall.ECONNRESET)
		})
	}
	return isClosed || err != nil
}
