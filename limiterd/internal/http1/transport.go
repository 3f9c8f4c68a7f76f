// Package http1 sends a reverse proxy's requests to one upstream, over HTTP/1.1 without TLS.
//
// net/http writes and parses the messages, and this package only manages the connections. It uses a connection on the
// caller's goroutine, where [http.Transport] passes each request through two other goroutines and several channels.
package http1

import (
	"context"
	"fmt"
	"net/http"

	"golang.org/x/net/http/httpguts"
)

// Transport is an [http.RoundTripper] for [net/http/httputil.ReverseProxy]. It relies on the server to have validated a
// request's headers, and on the request's context being canceled when its handler returns. It is safe for concurrent use.
type Transport struct{ pool *pool }

// NewTransport returns a transport without connections. Its dials are canceled when ctx is done.
func NewTransport(ctx context.Context, config Config) *Transport {
	return &Transport{&pool{config: config, dialCtx: ctx, handoff: make(chan *connection)}}
}

// Close closes the idle connections, and every other one once its request ends.
func (t *Transport) Close() { t.pool.close() }

// RoundTrip sends r, whatever the host of its URL. If a reused connection fails before the first byte of a response, the
// upstream may have closed it as idle, so a request that is safe to repeat is sent once more, on a new connection.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if !httpguts.ValidHeaderFieldName(r.Method) { // both are tokens, and HTTP/2 lets a method have spaces
		return nil, abortRequest(r, fmt.Errorf("the method %.60q is not a token", r.Method))
	}
	c, err := t.pool.acquire(r.Context())
	if err != nil {
		return nil, abortRequest(r, err)
	}
	isReused := c.isReused
	response, hasResponseBegun, err := c.roundTrip(r)
	if err == nil || !isReused || hasResponseBegun || !isReplayable(r) || r.Context().Err() != nil {
		return response, err
	}
	if c, err = t.pool.dial(r.Context()); err != nil {
		return nil, err
	}
	response, _, err = c.roundTrip(r)
	return response, err
}

// abortRequest closes the body of a request that will not be sent, as [http.RoundTripper] requires, and returns err.
func abortRequest(r *http.Request, err error) error {
	if r.Body != nil {
		_ = r.Body.Close()
	}
	return err
}

func hasBody(r *http.Request) bool { return r.Body != nil && r.Body != http.NoBody }

// isReplayable has the conditions under which [http.Transport] repeats a request whose body it can't rewind.
func isReplayable(r *http.Request) bool {
	if hasBody(r) {
		return false
	}
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	}
	return r.Header["Idempotency-Key"] != nil || r.Header["X-Idempotency-Key"] != nil
}
