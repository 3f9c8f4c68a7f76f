package http1

import (
	"context"
	"errors"
	"io"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
)

// waitUntilReadable returns once bytes or an EOF have reached the only idle connection, and consumes nothing.
func waitUntilReadable(t *testing.T, transport *Transport) {
	transport.pool.mu.Lock()
	raw, err := transport.pool.idle[0].socket.SyscallConn()
	transport.pool.mu.Unlock()
	testenv.RequireNoError(t, err)
	testenv.RequireNoError(t, raw.Read(func(descriptor uintptr) bool {
		_, _, err := syscall.Recvfrom(int(descriptor), make([]byte, 1), syscall.MSG_PEEK)
		return !errors.Is(err, syscall.EAGAIN)
	}))
}

func TestAcquire_SkipsStaleConnection(t *testing.T) {
	for name, makeStale := range map[string]func(rawConn){
		"closed": func(rawConn) {},
		"unsolicited response": func(conn rawConn) {
			conn.send("HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n")
			conn.respondToAll()
		},
	} {
		t.Run(name, func(t *testing.T) {
			released := make(chan struct{})
			transport := startRawUpstream(t, func(conn rawConn) {
				if conn.index > 0 {
					conn.respondToAll()
					return
				}
				conn.readRequest()
				conn.send(okResponse)
				<-released
				makeStale(conn)
			})
			expectOK(t, transport)
			close(released)
			waitUntilReadable(t, transport)
			expectOK(t, transport)
		})
	}
}

func TestAcquire_TakesReleasedConnectionWhileDialHangs(t *testing.T) {
	transport := startRawUpstream(t, rawConn.respondToAll)
	first, err := transport.RoundTrip(newRequest(t, http.MethodGet, "/", nil))
	testenv.RequireNoError(t, err)
	defer first.Body.Close()
	expectText(t, first.Body, "ok")
	c := transport.pool.popIdle()

	transport.pool.config.Dialer.ControlContext = func(ctx context.Context, _, _ string, _ syscall.RawConn) error {
		transport.pool.handoff <- c // as release does if a request is waiting
		<-ctx.Done()
		return ctx.Err()
	}
	expectOK(t, transport)
}

func TestAcquire_PoolsConnectionOfCanceledRequest(t *testing.T) {
	transport := startRawUpstream(t, rawConn.respondToAll)
	ctx, cancel := context.WithCancel(t.Context())
	returned := make(chan struct{})
	transport.pool.config.Dialer.Control = func(string, string, syscall.RawConn) error {
		cancel()
		<-returned
		return nil
	}
	_, err := fetchBody(transport, newRequest(t, http.MethodGet, "/", nil).WithContext(ctx))
	close(returned)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("error = %v, expected context.Canceled", err)
	}
	waitForIdleCount(t, transport, 1)
}

func TestRelease_ClosesConnection(t *testing.T) {
	for name, configure := range map[string]func(*Transport){
		"pool is full":        func(transport *Transport) { transport.pool.config.MaxIdleConnections = 0 },
		"transport is closed": (*Transport).Close,
		"idle timeout":        func(transport *Transport) { transport.pool.config.IdleTimeout = time.Millisecond },
	} {
		t.Run(name, func(t *testing.T) {
			readErrors := make(chan error, 2)
			transport := startRawUpstream(t, func(conn rawConn) {
				conn.readRequest()
				conn.send(okResponse)
				_, err := conn.reader.ReadByte()
				readErrors <- err
			})
			configure(transport)
			for range 2 { // the second needs a new timer
				expectOK(t, transport)
				if err := <-readErrors; !errors.Is(err, io.EOF) {
					t.Errorf("the upstream's read = %v, expected io.EOF", err)
				}
			}
		})
	}
}

func TestCloseExpired_KeepsRecentConnection(t *testing.T) {
	transport := startRawUpstream(t, rawConn.respondToAll)
	p := transport.pool
	var connections [2]*connection
	for i := range connections {
		var err error
		connections[i], err = p.dial(t.Context())
		testenv.RequireNoError(t, err)
		p.release(connections[i])
	}
	connections[0].releasedAt = time.Now().Add(-p.config.IdleTimeout)
	p.expiryTimer.Stop()
	p.closeExpired()
	if connections[0].isIdle() || !connections[1].isIdle() || len(p.idle) != 1 || p.expiryTimer == nil {
		t.Errorf("%d idle connections and the timer %v, expected only the second connection and a timer", len(p.idle), p.expiryTimer)
	}
}
