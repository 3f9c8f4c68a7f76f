package http1

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const okResponse = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

func newTestTransport(t *testing.T, address string) *Transport {
	transport := NewTransport(t.Context(), Config{Address: address, Dialer: new(net.Dialer), IdleTimeout: time.Hour, MaxIdleConnections: 64})
	t.Cleanup(transport.Close)
	return transport
}

// startUpstream serves handler with net/http, and returns a transport to it and the number of connections so far.
func startUpstream(t *testing.T, handler http.HandlerFunc) (*Transport, *atomic.Int64) {
	connectionCount := new(atomic.Int64)
	upstream := httptest.NewUnstartedServer(handler)
	upstream.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connectionCount.Add(1)
		}
	}
	upstream.Start()
	t.Cleanup(upstream.Close)
	return newTestTransport(t, upstream.Listener.Addr().String()), connectionCount
}

// rawConn is the upstream's end of a connection, for responses that net/http would not send.
type rawConn struct {
	net.Conn
	reader *bufio.Reader
	// index counts the connections from 0.
	index int
}

// readRequest reports whether a complete request arrived.
func (c rawConn) readRequest() bool {
	request, err := http.ReadRequest(c.reader)
	if err == nil {
		_, err = io.Copy(io.Discard, request.Body)
	}
	return err == nil
}

func (c rawConn) send(text string) { _, _ = io.WriteString(c, text) }

// respondToAll answers every request with okResponse, until the transport closes the connection.
func (c rawConn) respondToAll() {
	for c.readRequest() {
		c.send(okResponse)
	}
}

// startRawUpstream calls serve for each connection, and then closes it. The test ends only once every call has returned.
func startRawUpstream(t *testing.T, serve func(rawConn)) *Transport {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	listener := testclient.Listen(t)
	running.Go(func() {
		for index := 0; ; index++ {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() {
				defer conn.Close()
				serve(rawConn{conn, bufio.NewReader(conn), index})
			})
		}
	})
	return newTestTransport(t, listener.Addr().String())
}

func newRequest(t *testing.T, method, path string, body io.Reader) *http.Request {
	request, err := http.NewRequestWithContext(t.Context(), method, "http://upstream.test"+path, body)
	testenv.RequireNoError(t, err)
	return request
}

// fetchBody returns the body of the response to request.
func fetchBody(transport *Transport, request *http.Request) (string, error) {
	response, err := transport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

// expectOK sends a request that is never repeated, and expects the body of okResponse.
func expectOK(t *testing.T, transport *Transport) {
	t.Helper()
	if body, err := fetchBody(transport, newRequest(t, http.MethodPost, "/", nil)); body != "ok" || err != nil {
		t.Fatalf("response = %q, %v, expected ok", body, err)
	}
}

func expectText(t *testing.T, source io.Reader, expected string) {
	t.Helper()
	var actual strings.Builder
	if _, err := io.CopyN(&actual, source, int64(len(expected))); err != nil || actual.String() != expected {
		t.Fatalf("read %q, %v, expected %q", actual.String(), err, expected)
	}
}

func (t *Transport) countIdle() int {
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	return len(t.pool.idle)
}

func waitForIdleCount(t *testing.T, transport *Transport, expected int) {
	t.Helper()
	testenv.WaitUntil(t, "the pool has the expected number of connections", func() bool { return transport.countIdle() == expected })
}
