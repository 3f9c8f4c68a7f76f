package checkhttp

import (
	"unsafe"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/identity"
	"github.com/weir-limiter/weir/limiter/wire"
)

// exchange is one request and the buffers for its response. It is pooled, so that a check does not allocate.
type exchange struct {
	*fasthttp.RequestCtx
	context      checkContext
	decoder      wire.Decoder
	headers      wire.Headers
	call         identity.Call
	request      limiter.Request
	decisions    []limiter.Decision
	body         []byte
	headerValues []string
	checkCount   uint
}

// getHeader returns the first value of a request header. It is valid until the handler returns.
func (x *exchange) getHeader(name string) string { return unsafeString(x.Request.Header.Peek(name)) }

// Values implements [identity.Headers].
func (x *exchange) Values(name string) []string {
	x.headerValues = x.headerValues[:0]
	for _, value := range x.Request.Header.PeekAll(name) {
		x.headerValues = append(x.headerValues, unsafeString(value))
	}
	return x.headerValues
}

// unsafeString and unsafeBytes share memory with their argument.
func unsafeString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
func unsafeBytes(s string) []byte  { return unsafe.Slice(unsafe.StringData(s), len(s)) }
