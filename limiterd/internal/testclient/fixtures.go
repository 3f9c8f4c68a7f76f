package testclient

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/coder/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule/rulefile"
)

// NewLimiter returns an in-process limiter with the rules of a YAML document.
func NewLimiter(t testing.TB, document string) *limiter.Limiter {
	t.Helper()
	rules, err := rulefile.Parse("rules.yaml", []byte(document))
	if err != nil {
		t.Fatal(err)
	}
	l := limiter.New(limiter.Config{})
	t.Cleanup(func() { _ = l.Close(context.Background()) })
	if err := l.SetRules(rules...); err != nil {
		t.Fatal(err)
	}
	return l
}

// Listen returns a listener on a free loopback port.
func Listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// Echo is an upstream handler that describes the request in its body. The query parameters
// status and cost set the response's status and Weir-Cost.
func Echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if cost := r.URL.Query().Get("cost"); cost != "" {
		w.Header().Set("Weir-Cost", cost)
	}
	if status, err := strconv.Atoi(r.URL.Query().Get("status")); err == nil {
		w.WriteHeader(status)
	}
	fmt.Fprintf(w, "%s %s body=%s for=%s. token=%s. ticket=%s.", r.Method, r.RequestURI, body,
		r.Header.Get("X-Forwarded-For"), r.Header.Get("Weir-Token"), r.Header.Get("Weir-Ticket"))
}

// EchoWebsocket is an upstream handler that accepts a websocket and returns its messages.
func EchoWebsocket(w http.ResponseWriter, r *http.Request) {
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	stream := websocket.NetConn(r.Context(), socket, websocket.MessageText)
	defer stream.Close()
	_, _ = io.Copy(stream, stream)
}

// Log collects the output of a logger. It is safe for concurrent use.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

// NewLogger returns a logger that writes to l.
func (l *Log) NewLogger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

// Write implements [io.Writer].
func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

// String returns the output so far.
func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// DialGRPC returns a gRPC client without TLS, which is closed when the test ends.
func DialGRPC(t testing.TB, address string) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient(strings.TrimPrefix(address, "http://"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// StartUpstream serves handler over HTTP/1.1 and h2c until the test ends, and returns its address.
func StartUpstream(t testing.TB, handler http.HandlerFunc) string {
	upstream := httptest.NewUnstartedServer(handler)
	upstream.Config.Protocols = new(http.Protocols)
	upstream.Config.Protocols.SetHTTP1(true)
	upstream.Config.Protocols.SetUnencryptedHTTP2(true)
	upstream.Start()
	t.Cleanup(upstream.Close)
	return upstream.Listener.Addr().String()
}

// RemapPeer returns a listener whose loopback connections report peer as their remote address.
func RemapPeer(listener net.Listener, peer string) net.Listener {
	return remappedListener{listener, &net.TCPAddr{IP: net.ParseIP(peer)}}
}

type remappedListener struct {
	net.Listener
	remoteAddr net.Addr
}

type remappedConn struct {
	net.Conn
	remoteAddr net.Addr
}

func (l remappedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return remappedConn{conn, l.remoteAddr}, err
}

func (c remappedConn) RemoteAddr() net.Addr { return c.remoteAddr }
