package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server"
)

// newProblem returns an error that is sent as an RFC 9457 problem document.
func newProblem(status int, format string, args ...any) *huma.ErrorModel {
	return &huma.ErrorModel{Status: status, Title: http.StatusText(status), Detail: fmt.Sprintf(format, args...)}
}

// toProblem converts err to a response. It logs an internal error, and omits its text from the response.
func (h *handler) toProblem(ctx context.Context, routePattern string, err error) *huma.ErrorModel {
	if problem, ok := errors.AsType[*huma.ErrorModel](err); ok {
		return problem
	}
	status, message := server.ClassifyError(err)
	if message == server.InternalErrorMessage && ctx.Err() == nil {
		h.logger.Error("request failed", "route", routePattern, "error", err)
	}
	problem := newProblem(status, "%s", message)
	fieldErrors, _ := errors.AsType[rule.FieldErrors](err)
	if requestErr, ok := errors.AsType[*limiter.RequestError](err); ok {
		fieldErrors = rule.FieldErrors{*requestErr}
	}
	for _, fieldErr := range fieldErrors {
		problem.Errors = append(problem.Errors, &huma.ErrorDetail{Location: fieldErr.Field, Message: fieldErr.Problem})
	}
	return problem
}

func (h *handler) writeError(w http.ResponseWriter, r *http.Request, err error) {
	problem := h.toProblem(r.Context(), r.Method+" "+r.URL.Path, err)
	if problem.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Bearer realm="weir"`)
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(problem.Status)
	_ = json.NewEncoder(w).Encode(problem)
}

// describeValidationErrors replaces huma's generic detail with its parameter errors, so that detail is complete.
func describeValidationErrors(_ huma.Context, _ string, body any) (any, error) {
	if problem, ok := body.(*huma.ErrorModel); ok && problem.Detail == "validation failed" {
		var messages []string
		for _, detail := range problem.Errors {
			messages = append(messages, detail.Location+": "+detail.Message)
		}
		problem.Detail = strings.Join(messages, "; ")
	}
	return body, nil
}
