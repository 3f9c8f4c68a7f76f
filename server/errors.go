package server

import (
	"errors"
	"net/http"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/fleet/workers"
	"github.com/weir-limiter/weir/server/model"
)

// InternalErrorMessage replaces the text of an internal error, which belongs only in the log.
const InternalErrorMessage = "the database could not complete the request; the server's log has the cause. Try again: a write may or may not have been stored"

var errorStatuses = []struct {
	err    error
	status int
}{
	{auth.ErrUnauthenticated, http.StatusUnauthorized},
	{auth.ErrForbidden, http.StatusForbidden},
	{model.ErrNotFound, http.StatusNotFound},
	{limiter.ErrUnknownRule, http.StatusNotFound},
	{model.ErrExists, http.StatusConflict},
	{auth.ErrLastAdmin, http.StatusConflict},
	{model.ErrStale, http.StatusPreconditionFailed},
	{model.ErrBusy, http.StatusServiceUnavailable},
	{workers.ErrNoWorkers, http.StatusServiceUnavailable},
	{workers.ErrPartial, http.StatusBadGateway},
	{auth.ErrProvider, http.StatusBadGateway},
}

// ClassifyError returns the HTTP status for an error from the service, and a message that is safe to show. For an
// internal error the message is [InternalErrorMessage], and the caller should log err.
func ClassifyError(err error) (status int, message string) {
	if _, ok := errors.AsType[rule.FieldErrors](err); ok {
		return http.StatusUnprocessableEntity, err.Error()
	}
	if _, ok := errors.AsType[*limiter.RequestError](err); ok {
		return http.StatusBadRequest, err.Error()
	}
	if _, ok := errors.AsType[*auth.ThrottledError](err); ok {
		return http.StatusTooManyRequests, err.Error()
	}
	for _, known := range errorStatuses {
		if errors.Is(err, known.err) {
			return known.status, err.Error()
		}
	}
	return http.StatusServiceUnavailable, InternalErrorMessage
}
