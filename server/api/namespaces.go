package api

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/fleet"
)

const namespaceParameter = "namespace"

// namespacedRouteIDs are the routes that the service restricts to the caller's namespaces. A namespaced token gets
// 403 from every other route.
var namespacedRouteIDs = strings.Fields(`
	list-rules replace-rules merge-rules get-rule put-rule delete-rule restore-rule
	list-overrides set-override update-override delete-override
	start-trial get-trial enforce-trial discard-draft
	list-revisions get-revision get-rollout roll-back
	get-stats explain reset-counter stream-decisions get-usage list-refusals get-demand
	list-bans lift-ban
	who-am-i list-tokens create-token revoke-token get-openapi`)

// listNamespaceParameters returns the parameter that selectNamespace reads, if r accepts it.
func (r route) listNamespaceParameters() []*huma.Param {
	if !slices.Contains(namespacedRouteIDs, r.id) {
		return nil
	}
	return []*huma.Param{{
		Name: namespaceParameter, In: "query", Schema: &huma.Schema{Type: huma.TypeString},
		Description: "Restricts the request to this namespace, which is also the default of the rules that it writes. With -, to the rules that have none.",
	}}
}

// selectNamespace applies the namespace parameter to principal. It removes the parameter from r, because the
// handlers' inputs do not declare it.
func selectNamespace(r *http.Request, principal auth.Principal, operation *huma.Operation) (auth.Principal, error) {
	if !slices.Contains(namespacedRouteIDs, operation.OperationID) {
		return principal, principal.RequireGlobal()
	}
	query := r.URL.Query()
	values := query[namespaceParameter]
	if len(values) == 0 {
		return principal, nil
	}
	query.Del(namespaceParameter)
	r.URL.RawQuery = query.Encode()
	return principal.SelectNamespace(strings.Join(values, ",")) // a repeated parameter is invalid
}

// withTrafficView adapts a query of the traffic in the caller's namespaces.
func withTrafficView[In, Out any](h *handler, query func(context.Context, fleet.TrafficView, *In) (Out, error)) operationFunc[In, response[Out]] {
	return withView(h.service.GetTrafficView, query)
}
