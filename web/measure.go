package web

import (
	"strings"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

const measurePath = basePath + "/measure"

// measuringLimit is the limit of a rule that only measures. In shadow it refuses nothing.
const measuringLimit = 1000

// buildMeasureURL returns the action that measures the endpoint of q, for the first subject attribute that q has.
func buildMeasureURL(q limiter.Request) string {
	scope := rule.ScopeGlobal
	fields := mapRequestFields(&q)
	for _, attribute := range subjectAttributes {
		if *fields[attribute] != "" {
			scope = rule.Scope(attribute)
			break
		}
	}
	return buildURL(measurePath, "endpoint", q.Endpoint, "scope", string(scope))
}

// measureEndpoint creates a shadow rule for an endpoint, unless an earlier click has, and opens its demand.
func (c *console) measureEndpoint(r request) (view, error) {
	endpoint := r.Form.Get("endpoint")
	words := strings.FieldsFunc(strings.ToLower(endpoint), func(c rune) bool { return (c < 'a' || c > 'z') && (c < '0' || c > '9') })
	name := strings.Join(append([]string{"measure"}, words...), "-")
	const maxNameLength = 48
	measuring := rule.Rule{
		ID: name[:min(len(name), maxNameLength)], Description: "Measures the demand for " + endpoint, Action: rule.Shadow,
		Scope: rule.Scope(r.Form.Get("scope")), Match: rule.Match{rule.AttrEndpoint: {endpoint}}, Limit: measuringLimit, Window: "1m",
	}
	measuring.Namespace = r.getDefaultNamespace()
	snapshot, err := c.service.GetRules(r.Context(), r.principal)
	if err != nil {
		return view{}, err
	}
	baseID := measuring.ID
	for suffix := 2; ; suffix++ {
		existing, exists := snapshot.Rule(measuring.ID)
		if !exists {
			break
		}
		if existing.Description == measuring.Description {
			return redirectTo(buildDemandURL(existing.ID), "This endpoint is already being measured.")
		}
		measuring.ID = baseID + "-" + formatInt(suffix)
	}
	if _, err := c.service.PutRule(r.Context(), r.principal, measuring, r.requireFormVersion()); err != nil {
		return view{}, err
	}
	return redirectTo(buildDemandURL(measuring.ID), "Created the shadow rule "+measuring.ID+". It measures, and refuses nothing.")
}
