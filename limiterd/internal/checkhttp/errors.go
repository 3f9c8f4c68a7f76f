package checkhttp

import (
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/limiterd/internal/entrypoint"
)

// writeError maps a handler's error to a status and a body.
func (s *Server) writeError(x *exchange, err error) {
	requestErr, isRequestErr := errors.AsType[*limiter.RequestError](err)
	switch {
	case isRequestErr:
		writeJSON(x.RequestCtx, http.StatusBadRequest, wire.NewInvalidRequest(requestErr).JSON())
	case errors.Is(err, limiter.ErrBadTicket):
		writeFailure(x.RequestCtx, http.StatusBadRequest, wire.InvalidTicket, err.Error())
	case errors.Is(err, limiter.ErrExpiredTicket):
		writeFailure(x.RequestCtx, http.StatusGone, wire.ExpiredTicket, err.Error())
	case errors.Is(err, limiter.ErrStoreUnavailable):
		writeFailure(x.RequestCtx, http.StatusServiceUnavailable, wire.StoreUnavailable, err.Error())
	default:
		s.config.Logger.Error("request failed", "error", err)
		writeInternalError(x.RequestCtx)
	}
}

// writeReadError responds to a request that fasthttp could not read. It omits err, which may quote an API key.
func writeReadError(ctx *fasthttp.RequestCtx, err error) {
	unwrapConnection(ctx.Conn()).hasUnreadData.Store(true)
	_, isHeaderTooLarge := errors.AsType[*fasthttp.ErrSmallBuffer](err)
	netErr, isNetErr := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, fasthttp.ErrBodyTooLarge):
		writeFailure(ctx, http.StatusRequestEntityTooLarge, wire.InvalidRequest, fmt.Sprintf("body: too large: the limit is %d bytes", wire.MaxBody))
	case isHeaderTooLarge:
		writeFailure(ctx, http.StatusRequestHeaderFieldsTooLarge, wire.InvalidRequest, fmt.Sprintf("headers: too large: the limit is %d bytes", entrypoint.MaxHeaderBytes))
	case isNetErr && netErr.Timeout():
		writeFailure(ctx, http.StatusRequestTimeout, wire.InvalidRequest, "read timeout: a request must arrive within "+entrypoint.ReadTimeout.String())
	default:
		writeFailure(ctx, http.StatusBadRequest, wire.InvalidRequest, "not a valid HTTP/1.1 request")
	}
}

func writeInternalError(ctx *fasthttp.RequestCtx) {
	writeFailure(ctx, http.StatusInternalServerError, "internal", "internal error: the worker's log has the cause")
}

func writeFailure(ctx *fasthttp.RequestCtx, status int, code, message string) {
	writeJSON(ctx, status, wire.Failure{Code: code, Message: message}.JSON())
}

func writeJSON(ctx *fasthttp.RequestCtx, status int, body []byte) {
	ctx.SetStatusCode(status)
	ctx.SetContentType(wire.ContentType)
	ctx.Response.SetBody(body)
}
