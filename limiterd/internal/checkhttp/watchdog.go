package checkhttp

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/internal/periodic"
	"github.com/weir-limiter/weir/limiter/identity"
	"github.com/weir-limiter/weir/limiterd/internal/entrypoint"
	"github.com/weir-limiter/weir/limiterd/internal/tcpconn"
)

const (
	// acceptRetryDelay keeps a failing Accept from spinning, and is short against a gateway's 250 ms timeout.
	acceptRetryDelay = 50 * time.Millisecond
	// lingerTimeout lets a client upload several times wire.MaxBody at 100 Mbit/s before the connection is reset.
	lingerTimeout = 2 * time.Second
)

// watchdog times out slow and idle connections. It scans them once a second, which saves every
// request the clock reads and timer updates of socket deadlines.
type watchdog struct {
	// seconds is a coarse clock: the number of ticks so far.
	seconds     atomic.Int64
	connections sync.Map // keyed by *connection
	ctx         context.Context
	stop        context.CancelFunc
}

// connection is an accepted connection that the watchdog tracks.
type connection struct {
	net.Conn
	peer     netip.Addr
	watchdog *watchdog
	// deadline is the value of watchdog.seconds after which the connection times out.
	deadline atomic.Int64
	// hasUnreadData is set when a request was rejected before all of it was read.
	hasUnreadData atomic.Bool
}

type watchedListener struct {
	net.Listener
	watchdog *watchdog
}

// Accept retries after errors such as EMFILE, on which fasthttp would stop serving permanently.
func (l watchedListener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	for err != nil && !errors.Is(err, net.ErrClosed) {
		time.Sleep(acceptRetryDelay)
		accepted, err = l.Listener.Accept()
	}
	if err != nil {
		return nil, err
	}
	c := &connection{Conn: accepted, peer: identity.ParsePeer(accepted.RemoteAddr().String()), watchdog: l.watchdog}
	c.setTimeout(entrypoint.ReadTimeout)
	l.watchdog.connections.Store(c, nil)
	return c, nil
}

func unwrapConnection(c net.Conn) *connection {
	if tlsConn, ok := c.(*tls.Conn); ok {
		c = tlsConn.NetConn()
	}
	return c.(*connection)
}

func updateDeadline(c net.Conn, state fasthttp.ConnState) {
	switch state {
	case fasthttp.StateActive:
		unwrapConnection(c).setTimeout(entrypoint.ReadTimeout)
	case fasthttp.StateIdle:
		unwrapConnection(c).setTimeout(entrypoint.IdleTimeout)
	default:
	}
}

func (c *connection) setTimeout(timeout time.Duration) {
	c.deadline.Store(c.watchdog.seconds.Load() + int64(timeout/time.Second))
}

// Close first drains a rejected request. Closing with unread data sends a TCP reset, which can discard
// the response; the client would treat that as an outage and fail open.
func (c *connection) Close() error {
	c.watchdog.connections.Delete(c)
	if tcp, ok := c.Conn.(tcpconn.Conn); ok && c.hasUnreadData.Swap(false) {
		_ = tcp.CloseWrite()
		_ = tcp.SetReadDeadline(time.Now().Add(lingerTimeout))
		_, _ = io.Copy(io.Discard, tcp)
	}
	return c.Conn.Close()
}

func (w *watchdog) run() { periodic.Run(w.ctx, time.Second, w.tick) }

// tick fails the reads of an overdue connection, so that a 408 can be written, and one tick later its writes.
func (w *watchdog) tick() {
	now := w.seconds.Add(1)
	expired := time.Unix(1, 0)
	for key := range w.connections.Range {
		c := key.(*connection)
		switch secondsOverdue := now - c.deadline.Load(); {
		case secondsOverdue == 1:
			_ = c.SetReadDeadline(expired)
		case secondsOverdue > 1:
			_ = c.SetDeadline(expired)
		}
	}
}
