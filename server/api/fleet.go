package api

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/fleet"
	"github.com/weir-limiter/weir/server/model"
)

// WorkerList holds the workers of all servers.
type WorkerList struct {
	Workers []model.Worker `json:"workers" nullable:"false"`
	Lost    []model.Worker `json:"lost" nullable:"false" doc:"Workers that disconnected without an orderly exit in the last 15 minutes, and have not returned."`
}

// Check documents the body of a worker's POST /check.
type Check struct {
	Key        string            `json:"key,omitempty" doc:"An API key, or its fingerprint."`
	Namespace  string            `json:"namespace,omitempty"`
	Tenant     string            `json:"tenant,omitempty"`
	User       string            `json:"user,omitempty"`
	IP         string            `json:"ip,omitempty"`
	Tier       string            `json:"tier,omitempty"`
	Endpoint   string            `json:"endpoint,omitempty"`
	Method     string            `json:"method,omitempty"`
	Priority   string            `json:"priority,omitempty" enum:"critical,high,normal,low"`
	Cost       int64             `json:"cost,omitempty" minimum:"0"`
	Units      map[string]int64  `json:"units,omitempty"`
	RequestID  string            `json:"request_id,omitempty"`
	Attributes map[string]string `json:"attributes,omitempty"`
}

// Reset identifies a counter: the one that Request would be charged to under Rule.
type Reset struct {
	Rule    string   `json:"rule"`
	Request rawCheck `json:"request"`
}

// rawCheck is an undecoded [Check].
type rawCheck struct{ json.RawMessage }

func (rawCheck) Schema(registry huma.Registry) *huma.Schema {
	return registry.Schema(reflect.TypeFor[Check](), true, "")
}

type statsInput struct {
	Last string `query:"last" default:"5m" doc:"The length of the range, such as 30s, 5m, 1h or 30d."`
	From string `query:"from" doc:"A date in UTC, or an RFC 3339 time. It replaces last."`
	To   string `query:"to" doc:"As from. Exclusive; by default now."`
}

// withFleetView adapts a query of the fleet's read-only view.
func withFleetView[In, Out any](h *handler, query func(context.Context, fleet.View, *In) (Out, error)) operationFunc[In, response[Out]] {
	return withView(h.service.Fleet, query)
}

func withView[View, In, Out any](getView func(auth.Principal) (View, error), query func(context.Context, View, *In) (Out, error)) operationFunc[In, response[Out]] {
	return func(ctx context.Context, principal auth.Principal, in *In) (*response[Out], error) {
		view, err := getView(principal)
		if err != nil {
			return nil, err
		}
		return respond(query(ctx, view, in))
	}
}

func (h *handler) registerFleetRoutes() {
	register(h, route{pattern: "GET /workers", id: "list-workers", summary: "List the connected and the lost workers", role: model.RoleViewer}, withFleetView(h, listWorkers))
	register(h, route{pattern: "GET /stats", id: "get-stats", summary: "Get exact counts of decisions", role: model.RoleViewer}, withTrafficView(h, getStats))
	register(h, route{pattern: "POST /explain", id: "explain", summary: "Show how each rule evaluates a request, without charging it",
		role: model.RoleViewer, bodyType: reflect.TypeFor[Check]()}, withTrafficView(h, explainRequest))
	register(h, route{pattern: "POST /counters/reset", id: "reset-counter", summary: "Reset a subject's counter on every worker",
		role: model.RoleEditor, bodyType: reflect.TypeFor[Reset]()}, withDecodedBody(h.resetCounter))

	var filters []*huma.Param
	for name := range strings.FieldsSeq("rule tenant user ip key endpoint scope priority outcome worker") {
		filters = append(filters, &huma.Param{Name: name, In: "query", Schema: &huma.Schema{Type: huma.TypeString}})
	}
	h.registerWebsocket(route{pattern: "GET /decisions/stream", id: "stream-decisions", summary: "Stream counts and sampled decisions, every second", role: model.RoleViewer},
		filters, h.getStreamHandler)
	h.registerWebsocket(route{pattern: "GET " + protocol.Path, id: "connect-worker", summary: "Connect a worker, to receive rules and send reports", role: model.RoleWorker},
		nil, h.service.GetWorkerHandler)
}

func (h *handler) getStreamHandler(principal auth.Principal) (http.HandlerFunc, error) {
	view, err := h.service.GetTrafficView(principal)
	if err != nil {
		return nil, err
	}
	return view.ServeStream, nil
}

func listWorkers(_ context.Context, view fleet.View, _ *empty) (WorkerList, error) {
	return WorkerList{Workers: view.ListWorkers(), Lost: view.ListLostWorkers()}, nil
}

func getStats(ctx context.Context, view fleet.TrafficView, in *statsInput) (model.Stats, error) {
	if in.From != "" || in.To != "" {
		return getStatsBetween(ctx, view, in)
	}
	last, err := model.ParseRange(in.Last)
	if err != nil {
		return model.Stats{}, err
	}
	return view.GetStats(ctx, last)
}

func explainRequest(ctx context.Context, view fleet.TrafficView, in *JSONBody) (model.Explained, error) {
	request, err := parseCheck(in.bytes())
	if err != nil {
		return model.Explained{}, err
	}
	return view.Explain(ctx, request)
}

func (h *handler) resetCounter(ctx context.Context, principal auth.Principal, in Reset) (reached model.Reached, err error) {
	switch {
	case in.Rule == "":
		return reached, rule.FieldErrorf("rule", "missing: give the id of the rule whose counter to reset")
	case in.Request.RawMessage == nil:
		return reached, rule.FieldErrorf("request", `missing: give a check that names the subject, such as {"tenant":"acme"}, or {} for a global rule`)
	}
	request, err := parseCheck(in.Request.RawMessage)
	if err == nil {
		reached, err = h.service.ResetCounter(ctx, principal, in.Rule, request)
	}
	if requestErr, ok := errors.AsType[*limiter.RequestError](err); ok {
		err = &limiter.RequestError{Field: "request." + requestErr.Field, Problem: requestErr.Problem}
	}
	return reached, err
}

// parseCheck also accepts a key's fingerprint in place of the key, which an operator does not know.
func parseCheck(body []byte) (limiter.Request, error) {
	request, err := wire.ParseCheck(body)
	if _, isFingerprint := rule.ParseFingerprint(request.Key); isFingerprint {
		request.KeyFingerprint = request.Key
		request.Key = ""
	}
	return request, err
}
