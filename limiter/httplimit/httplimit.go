// Package httplimit is rate-limiting middleware for net/http and the routers built on it, such as chi.
package httplimit

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/guard"
	"github.com/weir-limiter/weir/limiter/identity"
	"github.com/weir-limiter/weir/limiter/wire"
)

// Options configure the middleware. The zero value is safe for untrusted clients.
type Options struct {
	Identity identity.Config
	Headers  wire.HeaderStyle
	// CORSOrigins may read a rejection of a request with credentials. Any origin may read one without.
	CORSOrigins []wire.Origin
	// Describe adds what only the service knows, such as the authenticated user or an estimated cost.
	Describe func(*http.Request, *limiter.Request)
	// Refuse writes a rejection in place of [WriteRejection]. The rate-limit and CORS headers are already set.
	Refuse func(http.ResponseWriter, *http.Request, limiter.Decision)
}

// Middleware checks each request with l before the handler runs. Afterwards it frees the request's
// slots, refunds a retryable 5xx or a status that a rule doesn't count, and corrects the charge if the handler called
// [guard.SetCost] or [guard.SetUnits].
func Middleware(l guard.Limiter, options Options) func(http.Handler) http.Handler {
	if options.Refuse == nil {
		options.Refuse = WriteRejection
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			g := guard.Acquire(l)
			defer g.Release()
			err := options.checkRequest(g, r)
			if err == nil && g.Decision.Allowed {
				options.runHandler(g, next, w, r)
				return
			}
			options.setCORS(w.Header(), r)
			if err != nil {
				writeError(w, r, err)
				return
			}
			options.Headers.Set(&g.Decision, w.Header())
			options.Refuse(w, r, g.Decision)
		})
	}
}

func (o *Options) checkRequest(g *guard.Guard, r *http.Request) error {
	call := identity.NewCall(r)
	request := limiter.Request{Attributes: g.GetAttributeBuffer()}
	if err := o.Identity.Describe(&call, &request); err != nil {
		return err
	}
	if o.Describe != nil {
		described := request                                    // only this copy escapes to the heap
		described.Attributes = slices.Clone(request.Attributes) // the callback may keep it
		o.Describe(r, &described)
		request = described
		request.Attributes = append(g.GetAttributeBuffer(), described.Attributes...) // the callback's slice may be shared
	}
	call.AddHost(&request)
	return g.Check(r.Context(), &request)
}

// setCORS keeps the policy of an outer CORS middleware that has already allowed an origin.
func (o *Options) setCORS(response http.Header, r *http.Request) {
	if getHeader(response, "Access-Control-Allow-Origin") != "" {
		wire.ExposeHeaders(response)
		return
	}
	wire.SetCORS(response, getHeader(r.Header, "Origin"), o.CORSOrigins)
}

// handlerState is what a handler gets and may keep, in one allocation.
type handlerState struct {
	admission guard.Admission
	recorder  recorder
}

func (o *Options) runHandler(g *guard.Guard, next http.Handler, response http.ResponseWriter, r *http.Request) {
	state := &handlerState{recorder: recorder{ResponseWriter: response, guard: g, style: o.Headers}}
	g.Admit(r.Context(), &state.admission)
	w := &state.recorder
	defer func() {
		w.beginResponse(http.StatusInternalServerError) // takes effect only if the handler panicked before it responded
		g.Settle(w.status)
	}()
	next.ServeHTTP(w, r.WithContext(&state.admission))
	w.beginResponse(http.StatusOK)
	if r.ProtoMajor == 2 && w.status == http.StatusOK {
		w.status = mapGRPCStatus(w.Header())
	}
}

// mapGRPCStatus returns the HTTP status with which to settle a complete response of status 200,
// which is how gRPC also reports its errors.
func mapGRPCStatus(response http.Header) int {
	for _, key := range []string{"Grpc-Status", http.TrailerPrefix + "Grpc-Status"} {
		if values := response[key]; len(values) > 0 {
			code, _ := strconv.ParseUint(values[0], 10, 32)
			return wire.MapGRPCCode(uint32(code))
		}
	}
	return http.StatusOK
}

// getHeader is [http.Header.Get] for a name that is already canonical.
func getHeader(header http.Header, name string) string {
	if values := header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// rejectionBytes holds the standard 429 of a rule whose id has up to 40 bytes.
const rejectionBytes = 192

// WriteRejection writes the decision's custom response or else the standard 429, and for a gRPC call its status.
func WriteRejection(w http.ResponseWriter, r *http.Request, d limiter.Decision) {
	if contentType := getHeader(r.Header, "Content-Type"); wire.IsGRPC(contentType) {
		wire.NewGRPCRejection(&d).SetHeaders(w.Header(), contentType)
		return
	}
	if d.Response == nil {
		writeJSON(w, http.StatusTooManyRequests, wire.AppendDecision(make([]byte, 0, rejectionBytes), &d))
		return
	}
	response := wire.RenderResponse(&d)
	wire.SetResponseHeaders(w.Header(), &response, getHeader(r.Header, "Origin"))
	w.WriteHeader(response.Status)
	_, _ = io.WriteString(w, response.Body) // fails only if the client has disconnected
}

func writeError(w http.ResponseWriter, r *http.Request, err error) {
	if contentType := getHeader(r.Header, "Content-Type"); wire.IsGRPC(contentType) {
		wire.NewGRPCError(err).SetHeaders(w.Header(), contentType)
		return
	}
	if requestErr, ok := errors.AsType[*limiter.RequestError](err); ok {
		writeJSON(w, http.StatusBadRequest, wire.NewInvalidRequest(requestErr).JSON())
		return
	}
	writeJSON(w, http.StatusInternalServerError, wire.Failure{Code: "internal", Message: "the rate limit could not be checked"}.JSON())
}

func writeJSON(w http.ResponseWriter, status int, body []byte) {
	w.Header()["Content-Type"] = []string{wire.ContentType}
	w.WriteHeader(status)
	_, _ = w.Write(body) // fails only if the client has disconnected
}
