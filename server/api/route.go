package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humachi"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
)

const (
	// maxRulesBodyBytes fits rule.MaxOverrides overrides of 64 bytes each.
	maxRulesBodyBytes   = 64 << 20
	defaultMaxBodyBytes = 1 << 20
	// bodyTimeout allows maxRulesBodyBytes at about 10 Mbit/s.
	bodyTimeout = time.Minute
	// maxConcurrentLargeBodies bounds the requests in progress with a body over defaultMaxBodyBytes. Decoding one
	// takes many times its size in memory.
	maxConcurrentLargeBodies = 2
	// handlerTimeout ends a request whose database has stopped answering. It equals the service's write timeout.
	handlerTimeout = time.Minute
)

type route struct {
	pattern string // such as "GET /rules"
	id      string // the OpenAPI operationId
	summary string
	role    model.Role
	// bodyType only documents the request body. Handlers decode RawBody themselves, because their errors are
	// more specific than a schema's and never quote an API key.
	bodyType     reflect.Type
	maxBodyBytes int64
	// status is that of success. The default is 204 for a response without a body, and otherwise 200.
	status int
}

type operationFunc[In, Out any] func(context.Context, auth.Principal, *In) (*Out, error)

type principalKey struct{}

// empty is the input of a route without parameters, or the output of one without a body.
type empty struct{}

type response[T any] struct{ Body T }

func respond[T any](body T, err error) (*response[T], error) { return &response[T]{body}, err }

// register adds a route that requires r.role, and returns its OpenAPI operation.
func register[In, Out any](h *handler, r route, serve operationFunc[In, Out]) *huma.Operation {
	operation := r.toOperation()
	operation.Middlewares = huma.Middlewares{func(ctx huma.Context, next func(huma.Context)) { h.admitRequest(ctx, r.role, next) }}
	huma.Register(h.huma, operation, func(ctx context.Context, in *In) (*Out, error) {
		principal, _ := ctx.Value(principalKey{}).(auth.Principal)
		handlerCtx, cancel := context.WithTimeout(ctx, handlerTimeout)
		defer cancel()
		out, err := serve(handlerCtx, principal, in)
		if err != nil {
			return nil, h.toProblem(ctx, r.pattern, err)
		}
		return out, nil
	})
	item := h.huma.OpenAPI().Paths[operation.Path]
	registered := map[string]*huma.Operation{
		http.MethodGet: item.Get, http.MethodPut: item.Put, http.MethodPatch: item.Patch, http.MethodPost: item.Post, http.MethodDelete: item.Delete,
	}[operation.Method]
	if r.bodyType != nil {
		registered.RequestBody.Content = map[string]*huma.MediaType{"application/json": {Schema: h.getSchema(r.bodyType)}}
	}
	return registered
}

// admitRequest authorizes a request and waits for a large-body slot, before next reads the body.
func (h *handler) admitRequest(ctx huma.Context, role model.Role, next func(huma.Context)) {
	r, w := humachi.Unwrap(ctx)
	principal, err := h.authorize(r, role, ctx.Operation())
	if err != nil {
		h.writeError(w, r, err)
		return
	}
	mayBeLarge := r.ContentLength > defaultMaxBodyBytes || r.ContentLength < 0
	if mayBeLarge && ctx.Operation().MaxBodyBytes > defaultMaxBodyBytes {
		if err := h.acquireLargeBodySlot(r.Context()); err != nil {
			h.writeError(w, r, err)
			return
		}
		defer h.largeBodySlots.Release(1)
	}
	next(huma.WithValue(ctx, principalKey{}, principal))
}

func (h *handler) acquireLargeBodySlot(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, bodyTimeout)
	defer cancel()
	if h.largeBodySlots.Acquire(ctx, 1) != nil {
		return fmt.Errorf("%w: this server is busy with other large writes, and stored nothing of this one: try again", model.ErrBusy)
	}
	return nil
}

// registerWebsocket adds a websocket route. The connection closes when its credential becomes invalid.
func (h *handler) registerWebsocket(r route, parameters []*huma.Param, getHandler func(auth.Principal) (http.HandlerFunc, error)) {
	operation := r.toOperation()
	operation.Parameters = append(operation.Parameters, parameters...)
	operation.Responses = map[string]*huma.Response{"101": {Description: "A websocket."}}
	h.huma.OpenAPI().AddOperation(&operation)
	serve := func(w http.ResponseWriter, request *http.Request) error {
		principal, err := h.authorize(request, r.role, &operation)
		if err != nil {
			return err
		}
		if err := rejectUnknownParameters(request.URL.Query(), &operation); err != nil {
			return err
		}
		serveWebsocket, err := getHandler(principal)
		if err != nil {
			return err
		}
		ctx, cancel := principal.TrackConnection(request.Context())
		defer cancel()
		if err := context.Cause(ctx); errors.Is(err, model.ErrBusy) {
			return err
		}
		serveWebsocket(w, request.WithContext(ctx))
		return nil
	}
	h.router.Get(operation.Path, func(w http.ResponseWriter, request *http.Request) {
		if err := serve(w, request); err != nil {
			h.writeError(w, request, err)
		}
	})
}

func (r route) toOperation() huma.Operation {
	method, path, _ := strings.Cut(r.pattern, " ")
	return huma.Operation{
		Method:          method,
		Path:            path,
		OperationID:     r.id,
		Summary:         r.summary,
		Parameters:      r.listNamespaceParameters(),
		Description:     fmt.Sprintf("Requires the %s role.", r.role),
		DefaultStatus:   r.status,
		Security:        []map[string][]string{{"token": {string(r.role)}}},
		MaxBodyBytes:    cmp.Or(r.maxBodyBytes, defaultMaxBodyBytes),
		BodyReadTimeout: bodyTimeout,
		// A misspelled dry_run must not become a real write.
		RejectUnknownQueryParameters: true,
	}
}

// authorize checks a request's token, role, namespaces, query and headers. It does not read the body.
func (h *handler) authorize(r *http.Request, role model.Role, operation *huma.Operation) (auth.Principal, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") || token == "" {
		return auth.Principal{}, fmt.Errorf("%w: send the header Authorization: Bearer TOKEN", auth.ErrUnauthenticated)
	}
	principal, err := h.service.Auth.AuthenticateToken(r.Context(), token, h.service.ClientAddress(r))
	if err != nil {
		return principal, err
	}
	if hasParameter(operation, "dry_run") && r.URL.Query().Get("dry_run") == "true" && role == model.RoleEditor {
		role = model.RoleViewer
	}
	if err := principal.RequireNamespacedRole(role); err != nil {
		return principal, err
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return principal, newProblem(http.StatusBadRequest, "invalid query string: %s", err)
	}
	principal, err = selectNamespace(r, principal, operation)
	if err != nil || operation.Method == http.MethodGet {
		return principal, err
	}
	return principal, validateWriteRequest(r, query, operation)
}

// validateWriteRequest rejects an empty or ignored parameter, which would otherwise widen the write, as when a
// script's variable is unset. It also rejects an oversized body.
func validateWriteRequest(r *http.Request, query url.Values, operation *huma.Operation) error {
	for name, values := range query {
		if len(values) > 1 || values[0] == "" {
			return newProblem(http.StatusBadRequest, "%.64s: give it one value, or omit it", name)
		}
	}
	ifMatch := r.Header.Values("If-Match")
	switch {
	case r.ContentLength > operation.MaxBodyBytes:
		return newProblem(http.StatusRequestEntityTooLarge, "the body has %d bytes, and the maximum is %d", r.ContentLength, operation.MaxBodyBytes)
	case len(ifMatch) > 0 && !hasParameter(operation, "If-Match"):
		return newProblem(http.StatusPreconditionFailed, "If-Match: this resource has no ETag, so omit the header")
	case len(ifMatch) > 0 && ifMatch[0] == "":
		return newProblem(http.StatusPreconditionFailed, "If-Match: is empty: send the ETag that you read, or omit the header")
	}
	return nil
}

// rejectUnknownParameters is huma's RejectUnknownQueryParameters for a websocket: a misspelled filter must not
// select everything.
func rejectUnknownParameters(query url.Values, operation *huma.Operation) error {
	for name := range query {
		if !hasParameter(operation, name) {
			return rule.FieldErrorf(fmt.Sprintf("query.%.64s", name), "unknown query parameter")
		}
	}
	return nil
}

func hasParameter(operation *huma.Operation, name string) bool {
	return slices.ContainsFunc(operation.Parameters, func(parameter *huma.Param) bool { return parameter.Name == name })
}
