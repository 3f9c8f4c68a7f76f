package http1

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"
)

// maxHeaderBytes bounds the headers of a response and its 1xx responses. It is the default of [http.Transport].
const maxHeaderBytes = 10 << 20

var (
	errHeadersTooLarge = fmt.Errorf("the response's headers exceed %d MiB", maxHeaderBytes>>20)
	errInvalidUpgrade  = errors.New("a 101 response lacks the header Upgrade or Connection: Upgrade")
)

// exchange is one request and its response, whose body it wraps. Its two directions end independently, because an
// upstream may respond before it has read the request's body. The later one releases the connection.
type exchange struct {
	connection *connection
	ctx        context.Context
	// stopCancellation stops ctx from closing the connection, and returns false if it is too late.
	stopCancellation func() bool
	// openDirectionCount starts at 2. isBroken says that the connection must not be reused.
	openDirectionCount atomic.Int32
	isBroken           atomic.Bool

	body             io.Reader
	isKeepAlive      bool
	hasResponseEnded atomic.Bool
}

// roundTrip takes ownership of c. hasResponseBegun says that a byte has arrived, also with an error.
func (c *connection) roundTrip(r *http.Request) (response *http.Response, hasResponseBegun bool, err error) {
	x := &exchange{connection: c, ctx: r.Context()}
	x.openDirectionCount.Store(2)
	x.stopCancellation = context.AfterFunc(x.ctx, c.close)
	if hasBody(r) {
		go x.sendRequest(r)
	} else {
		x.sendRequest(r)
	}
	c.input.N = maxHeaderBytes
	response, err = c.readFinalResponse(r)
	if err != nil {
		hasResponseBegun = c.input.N < maxHeaderBytes
		x.endResponse(false)
		return nil, hasResponseBegun, cmp.Or(context.Cause(x.ctx), err)
	}
	c.input.N = math.MaxInt64
	x.isKeepAlive = !response.Close && !r.Close
	switch {
	case response.StatusCode == http.StatusSwitchingProtocols:
		response.Body = tunnel{c} // the response never ends, so c is not reused
	case response.Body == http.NoBody:
		x.endResponse(x.isKeepAlive)
	default:
		x.body = response.Body
		response.Body = x
	}
	return response, true, nil
}

func (x *exchange) sendRequest(r *http.Request) {
	err := x.connection.writeRequest(r)
	if x.connection.output.hasFailed {
		// The upstream may have responded before it closed, with a 413 for example. The read gets that, or fails too.
		x.isBroken.Store(true)
		err = nil
	}
	x.endDirection(err == nil)
}

// readFinalResponse passes 1xx responses to the request's [httptrace.ClientTrace], as ReverseProxy expects.
func (c *connection) readFinalResponse(r *http.Request) (*http.Response, error) {
	for {
		response, err := http.ReadResponse(c.reader, r)
		switch {
		case err != nil && c.input.N <= 0:
			return nil, errHeadersTooLarge
		case err != nil:
			return nil, fmt.Errorf("reading the response: %w", err)
		case response.StatusCode == http.StatusSwitchingProtocols:
			return response, validateUpgrade(response.Header)
		case response.StatusCode < http.StatusContinue:
			return nil, fmt.Errorf("the response has the invalid status %d", response.StatusCode)
		case response.StatusCode >= http.StatusOK:
			return response, nil
		}
		if trace := httptrace.ContextClientTrace(r.Context()); trace != nil && trace.Got1xxResponse != nil {
			if err := trace.Got1xxResponse(response.StatusCode, textproto.MIMEHeader(response.Header)); err != nil {
				return nil, err
			}
		}
	}
}

func validateUpgrade(header http.Header) error {
	if header.Get("Upgrade") == "" || !httpguts.HeaderValuesContainsToken(header["Connection"], "Upgrade") {
		return errInvalidUpgrade
	}
	return nil
}

// Read reads the response's body. At its end the trailer is complete, and later calls don't use the connection.
func (x *exchange) Read(p []byte) (int, error) {
	n, err := x.body.Read(p)
	if err == nil {
		return n, nil
	}
	x.endResponse(err == io.EOF && x.isKeepAlive)
	if err == io.EOF {
		return n, io.EOF
	}
	return n, cmp.Or(context.Cause(x.ctx), err)
}

// Close closes the connection, unless the response's body has been read to its end.
func (x *exchange) Close() error {
	x.endResponse(false)
	return nil
}

// endResponse has no effect after its first call.
func (x *exchange) endResponse(isReusable bool) {
	if !x.hasResponseEnded.Swap(true) {
		x.endDirection(isReusable)
	}
}

func (x *exchange) endDirection(isReusable bool) {
	if !isReusable {
		x.isBroken.Store(true)
		x.connection.close()
	}
	if x.openDirectionCount.Add(-1) > 0 {
		return
	}
	if x.stopCancellation() && !x.isBroken.Load() {
		x.connection.pool.release(x.connection)
	} else {
		x.connection.close()
	}
}
