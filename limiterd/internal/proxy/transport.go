package proxy

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/weir-limiter/weir/limiter/guard"
	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/limiterd/internal/entrypoint"
	"github.com/weir-limiter/weir/limiterd/internal/http1"
)

const (
	// maxIdleConnections covers the concurrency of 10,000 requests a second that take 100 ms each.
	maxIdleConnections = 1024
	// idleConnectionTimeout is below nginx's keep-alive timeout of 75 s.
	idleConnectionTimeout = time.Minute
	// abandonedTimeout is how long the response headers are awaited after the client has disconnected. It only
	// frees the connection to a hung upstream, since a slot expires after its rule's window in any case.
	// Ten minutes is the default timeout of the common LLM clients, whose requests are the slowest.
	abandonedTimeout = 10 * time.Minute
)

// ParseUpstream parses the URL of an upstream. Its scheme is http, https, or h2c for HTTP/2 without TLS.
func ParseUpstream(text string) (*url.URL, error) {
	upstream, err := url.Parse(text)
	if err != nil || !slices.Contains([]string{"http", "https", "h2c"}, upstream.Scheme) || upstream.Host == "" || upstream.User != nil {
		return nil, errors.New("--upstream must be an http, https or h2c URL such as http://127.0.0.1:3000, without credentials")
	}
	return upstream, nil
}

// transport sends requests to the upstream.
type transport struct {
	// http1 and h2c use HTTP/1.1 and HTTP/2 without TLS. With https, the handshake chooses between the two versions.
	http1          *http1.Transport
	h2c, https     *http.Transport
	upstreamScheme string
	// serverCtx is canceled when the server stops waiting for requests in flight.
	serverCtx context.Context
}

func newTransport(serverCtx context.Context, upstream *url.URL) *transport {
	dialer := &net.Dialer{Timeout: entrypoint.ReadTimeout}
	newHTTPTransport := func() *http.Transport {
		return &http.Transport{
			DialContext:         dialer.DialContext,
			TLSHandshakeTimeout: entrypoint.ReadTimeout,
			ForceAttemptHTTP2:   true,
			MaxIdleConnsPerHost: maxIdleConnections,
			IdleConnTimeout:     idleConnectionTimeout,
			DisableCompression:  true,
		}
	}
	t := &transport{h2c: newHTTPTransport(), https: newHTTPTransport(), upstreamScheme: upstream.Scheme, serverCtx: serverCtx}
	t.http1 = http1.NewTransport(serverCtx, http1.Config{
		Address:            getPlainAddress(upstream),
		Dialer:             dialer,
		IdleTimeout:        idleConnectionTimeout,
		MaxIdleConnections: maxIdleConnections,
	})
	t.h2c.Protocols = new(http.Protocols)
	t.h2c.Protocols.SetUnencryptedHTTP2(true)
	return t
}

// getPlainAddress returns the address to dial without TLS, with an international name in its ASCII form.
func getPlainAddress(upstream *url.URL) string {
	address := net.JoinHostPort(upstream.Hostname(), cmp.Or(upstream.Port(), "80"))
	encoded, _ := httpguts.PunycodeHostPort(address) // after an error, the dial reports the name
	return cmp.Or(encoded, address)
}

func (t *transport) closeIdleConnections() {
	t.http1.Close()
	t.https.CloseIdleConnections()
	t.h2c.CloseIdleConnections()
}

// selectTransport uses h2c for an h2c upstream, and for gRPC, which exists only over HTTP/2.
// An upgrade, such as a websocket's, exists only in HTTP/1.1.
func (t *transport) selectTransport(r *http.Request) http.RoundTripper {
	switch t.upstreamScheme {
	case "https":
		return t.https
	case "h2c":
		if r.Header.Get("Upgrade") == "" {
			return t.h2c
		}
	case "http":
		contentType := r.Header.Get("Content-Type")
		if wire.IsGRPC(contentType) && !strings.HasPrefix(contentType, "application/grpc-web") {
			return t.h2c
		}
	}
	return t.http1
}

// RoundTrip delays the cancellation of a request that holds a slot until its response headers arrive. Most
// upstreams keep working after a disconnect, so freeing the slot then would let clients exceed the limit.
func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	base := t.selectTransport(r)
	clientCtx := r.Context()
	if !guard.FromContext(clientCtx).HoldsSlot {
		return base.RoundTrip(r)
	}
	upstreamCtx, cancelUpstream := context.WithCancel(context.WithoutCancel(clientCtx))
	responded := make(chan struct{})
	defer close(responded)
	// The server cancels clientCtx at the latest when the handler returns.
	context.AfterFunc(clientCtx, func() {
		defer cancelUpstream()
		select {
		case <-responded:
		case <-t.serverCtx.Done():
		case <-time.After(abandonedTimeout):
		}
	})
	return base.RoundTrip(r.WithContext(upstreamCtx))
}
