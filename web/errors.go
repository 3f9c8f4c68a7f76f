package web

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server"
	"github.com/weir-limiter/weir/server/model"
)

// httpError is an HTTP status with a message that is safe to display.
type httpError struct {
	status  int
	message string
}

func (e httpError) Error() string { return e.message }

var (
	errPageNotFound = httpError{http.StatusNotFound, "There is no such page."}
	errCrossOrigin  = httpError{http.StatusForbidden, "The form was sent from another site. If the console is behind a proxy, configure it to forward the Host header."}
)

// toHTTPError maps err to a status and a message. The cause of an internal error is logged and not displayed.
func toHTTPError(err error) httpError {
	if httpErr, ok := errors.AsType[httpError](err); ok {
		return httpErr
	}
	status, message := server.ClassifyError(err)
	if message == server.InternalErrorMessage && !errors.Is(err, context.Canceled) {
		slog.Error("console request failed", "error", err)
	}
	// The headline of a failed precondition already says what this prefix does.
	return httpError{status, strings.TrimPrefix(message, model.ErrStale.Error()+": ")}
}

func newErrorView(err error) view {
	httpErr := toHTTPError(err)
	title := describeStatus(httpErr.status)
	return view{title: title, status: httpErr.status, body: errorPage(title, httpErr.message)}
}

// describeStatus returns the headline of an error. A 5xx headline must not claim that nothing was changed.
func describeStatus(status int) string {
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return "You are not allowed to do this"
	case http.StatusNotFound:
		return "This does not exist"
	case http.StatusConflict, http.StatusPreconditionFailed:
		return "This was changed after you opened the page"
	}
	if status >= http.StatusInternalServerError {
		return "The request could not be completed"
	}
	return "The request is not valid"
}

// describeFailedWrite returns the headline of a failed submission.
func describeFailedWrite(status int) string {
	switch {
	case status >= http.StatusInternalServerError:
		return "The action could not be completed."
	case status == http.StatusPreconditionFailed:
		return "Nothing was changed, because this was modified after you opened the page."
	}
	return "Nothing was changed."
}

// withFallbackPage displays an error of handle on the first of the pages from listURLs that still exists. It is
// for actions that consist of one button, and so have no field to display an error.
func (c *console) withFallbackPage(handle pageHandler, listURLs func(request) []string) pageHandler {
	return func(r request) (view, error) {
		v, actionErr := handle(r)
		if actionErr == nil {
			return v, nil
		}
		httpErr := toHTTPError(actionErr)
		for _, pageURL := range listURLs(r) {
			if v, err := c.buildViewAt(r.Context(), r, pageURL); err == nil {
				v.pageURL = pageURL
				v.actionErr = httpErr
				v.status = httpErr.status
				return v, nil
			}
		}
		return view{}, httpErr
	}
}

// assignErrorToField attributes err to field if it wraps target. Any other error is returned unchanged.
func assignErrorToField(err, target error, field, message string) error {
	if errors.Is(err, target) {
		return newFieldError(field, message)
	}
	return err
}

// toFieldErrors converts err for display in a form. An error that names no field has an empty Field.
func toFieldErrors(err error) rule.FieldErrors {
	if fieldErrors, ok := errors.AsType[rule.FieldErrors](err); ok {
		return fieldErrors
	}
	if requestErr, ok := errors.AsType[*limiter.RequestError](err); ok {
		return rule.FieldErrors{{Field: requestErr.Field, Problem: requestErr.Problem}}
	}
	return rule.FieldErrors{{Problem: toHTTPError(err).message}}
}

func newFieldError(field, message string) error {
	return rule.FieldErrors{{Field: field, Problem: message}}
}
