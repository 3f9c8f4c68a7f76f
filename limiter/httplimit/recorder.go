package httplimit

import (
	"bufio"
	"net"
	"net/http"

	"github.com/weir-limiter/weir/limiter/guard"
	"github.com/weir-limiter/weir/limiter/wire"
)

// recorder records a response's status, and adds the rate-limit headers as the response begins. Only then are
// the handler's own rate-limit headers known, and a proxied 103 would clear any that were set earlier.
type recorder struct {
	http.ResponseWriter
	// guard is nil once the response has begun, because the recorder may outlive it.
	guard  *guard.Guard
	style  wire.HeaderStyle
	status int
}

func (r *recorder) beginResponse(status int) {
	g := r.guard
	if g == nil {
		return
	}
	r.guard = nil
	r.status = status
	g.BeginResponse()
	if status != http.StatusTooManyRequests { // the headers of the limiter that rejected are the relevant ones
		r.style.Merge(&g.Decision, r.Header())
	}
}

func (r *recorder) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		r.beginResponse(status)
	}
	r.ResponseWriter.WriteHeader(status)
}

func (r *recorder) Write(b []byte) (int, error) {
	r.beginResponse(http.StatusOK)
	return r.ResponseWriter.Write(b)
}

func (r *recorder) Flush() { _ = r.FlushError() }

func (r *recorder) FlushError() error {
	r.beginResponse(http.StatusOK)
	return http.NewResponseController(r.ResponseWriter).Flush()
}

func (r *recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	r.beginResponse(http.StatusSwitchingProtocols)
	return http.NewResponseController(r.ResponseWriter).Hijack()
}

func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }
