package proxy

import (
	"context"
	"net/http"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/guard"
	"github.com/weir-limiter/weir/limiter/httplimit"
	"github.com/weir-limiter/weir/limiter/identity"
	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/limiterd/internal/jsonbody"
	"github.com/weir-limiter/weir/limiterd/internal/llm"
)

// inspection is what the proxy has read from a request's body, for --llm or a json: source.
type inspection struct {
	provider llm.Provider
	// call is nil unless the request is metered.
	call *llm.Call
	// err is reported after the check, so that a request with a bad body counts against the limits too.
	err *jsonbody.Error
}

type inspectionKey struct{}

func getInspection(ctx context.Context) *inspection { return ctx.Value(inspectionKey{}).(*inspection) }

// EstimatedCallCount returns the number of LLM calls that were charged an estimate, for lack of reported usage.
func (s *Server) EstimatedCallCount() uint64 { return s.estimatedCallCount.Load() }

// newHandler puts the check in front of forward. Unless a setting needs bodies, it reads none.
func (s *Server) newHandler(l guard.Limiter, options httplimit.Options, forward http.Handler) http.Handler {
	bodies := &jsonbody.Reader{FieldNames: s.config.Identity.ListJSONFields()}
	if !s.config.LLM && len(bodies.FieldNames) == 0 {
		return httplimit.Middleware(l, options)(forward)
	}
	if s.config.LLM {
		options.Describe = describeCall
		options.Refuse = s.writeProviderRejection
	}
	limited := httplimit.Middleware(l, options)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.forwardInspected(w, r, forward)
	}))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		state := new(inspection)
		r = r.WithContext(context.WithValue(r.Context(), inspectionKey{}, state))
		if body := s.inspectBody(w, r, bodies, state); body != nil {
			defer body.Close()
		}
		limited.ServeHTTP(w, r)
	})
}

// inspectBody fills in state. It returns the new r.Body, or nil if it has read nothing.
func (s *Server) inspectBody(w http.ResponseWriter, r *http.Request, bodies *jsonbody.Reader, state *inspection) *jsonbody.Body {
	var api llm.API
	if s.config.LLM {
		api = llm.FindAPI(r.Method, identity.NewCall(r).Target)
		state.provider = llm.FindProvider(api, r.Header)
	}
	isGRPCStream := r.ProtoMajor == 2 && wire.IsGRPC(r.Header.Get("Content-Type")) // whose client may wait for the server
	if api == 0 && (len(bodies.FieldNames) == 0 || r.ContentLength == 0 || isGRPCStream) {
		return nil
	}
	body, content, err := bodies.Read(w, r, api != 0)
	state.err = err
	if err != nil || api == 0 {
		return body
	}
	var rewritten []byte
	state.call, rewritten, state.err = llm.ParseCall(api, content)
	if rewritten != nil {
		body.Replace(r, rewritten)
	}
	return body
}

func describeCall(r *http.Request, request *limiter.Request) {
	if call := getInspection(r.Context()).call; call != nil {
		call.Describe(request)
	}
}

func (s *Server) writeProviderRejection(w http.ResponseWriter, r *http.Request, d limiter.Decision) {
	getInspection(r.Context()).provider.PrepareRejection(&d, w.Header(), s.config.Headers)
	httplimit.WriteRejection(w, r, d)
}

// forwardInspected handles an allowed request.
func (s *Server) forwardInspected(w http.ResponseWriter, r *http.Request, forward http.Handler) {
	state := getInspection(r.Context())
	if state.err != nil {
		body := wire.Failure{Code: wire.InvalidRequest, Message: state.err.Error(), Field: state.err.Field}.JSON()
		if s.config.LLM {
			body = state.provider.EncodeBodyError(state.err)
		}
		s.writeFailure(w, r, state.err.Status, body)
		return
	}
	if state.call != nil {
		state.call.PrepareHeaders(r.Header)
		defer s.recordUnits(r.Context(), state.call) // ReverseProxy panics when a response is cut off
	}
	forward.ServeHTTP(w, r)
}

// modifyResponse starts metering a response, and takes the cost that it reports.
func (s *Server) modifyResponse(response *http.Response) error {
	if err := s.extractCost(response); err != nil || !s.config.LLM {
		return err
	}
	if call := getInspection(response.Request.Context()).call; call != nil {
		call.WatchResponse(response)
	}
	return nil
}

// recordUnits keeps the amounts that the upstream gave in Weir-Units.
func (s *Server) recordUnits(ctx context.Context, call *llm.Call) {
	units, isExact := call.CountUnits(ctx.Err() != nil)
	if !isExact {
		s.estimatedCallCount.Add(1)
	}
	if err := guard.SetUnits(ctx, units.Merge(guard.FromContext(ctx).Units())); err != nil {
		s.invalidCostLog.Warn(s.config.Logger, "ignored the usage of an LLM call", "error", err)
	}
}
