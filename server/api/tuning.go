package api

import (
	"context"
	"strconv"
	"strings"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/fleet"
	"github.com/weir-limiter/weir/server/model"
)

type refusalsInput struct {
	From   string `query:"from" doc:"A date in UTC, or an RFC 3339 time. By default a day before to."`
	To     string `query:"to" doc:"As from. Exclusive; by default now."`
	Rule   string `query:"rule"`
	Reason string `query:"reason"`
	Tenant string `query:"tenant"`
	User   string `query:"user"`
	Key    string `query:"key" doc:"A key's fingerprint. The key itself also works, but a proxy may log the URL."`
	IP     string `query:"ip" doc:"An address, or an IPv6 /64."`
	Order  string `query:"order" enum:"time,count" default:"time" doc:"The latest minutes first, or the largest counts."`
	Limit  int    `query:"limit" minimum:"1" maximum:"10000" default:"10000"`
	Offset int    `query:"offset" minimum:"0"`
}

type demandInput struct {
	ID         string  `path:"id"`
	Last       string  `query:"last" default:"1d" doc:"The length of the range, up to 30d."`
	Limit      string  `query:"limit" pattern:"^[0-9]{1,16}$" patternDescription:"a whole number" doc:"The limit to evaluate. By default the rule's own."`
	Percentile float64 `query:"percentile" default:"99" doc:"The percentile of the subjects' peaks that the suggestion starts from."`
	Margin     float64 `query:"margin" default:"20" doc:"The percentage that the suggestion adds."`
}

func (h *handler) registerTuningRoutes() {
	register(h, route{pattern: "GET /refusals", id: "list-refusals", summary: "List refusals per minute, rule, reason and subject", role: model.RoleViewer},
		withTrafficView(h, h.listRefusals))
	register(h, route{pattern: "GET /rules/{id}/demand", id: "get-demand", summary: "Analyze the peak demand of a rule's subjects, and suggest a limit", role: model.RoleViewer},
		h.getDemand)
}

func (h *handler) listRefusals(ctx context.Context, view fleet.TrafficView, in *refusalsInput) (page model.RefusalPage, err error) {
	query := model.RefusalQuery{
		Rule: in.Rule, Reason: in.Reason, Tenant: in.Tenant, User: in.User, Key: in.Key, IP: in.IP,
		OrderByCount: in.Order == "count", Limit: in.Limit, Offset: in.Offset,
	}
	if in.Key != "" && !strings.HasPrefix(in.Key, rule.FingerprintPrefix) && !strings.Contains(in.Key, "…") {
		query.Key = h.service.Fingerprint(in.Key)
	}
	query.From, query.To, err = parseTimeRange(in.From, in.To)
	if err != nil {
		return page, err
	}
	return view.ListRefusals(ctx, query)
}

func (h *handler) getDemand(ctx context.Context, principal auth.Principal, in *demandInput) (*response[model.Demand], error) {
	view, err := h.service.GetTrafficView(principal)
	if err != nil {
		return nil, err
	}
	measured, _, err := h.service.GetRule(ctx, principal, in.ID)
	if err != nil {
		return nil, err
	}
	query := model.DemandQuery{Percentile: in.Percentile, MarginPercent: in.Margin}
	if query.Last, err = model.ParseRange(in.Last); err != nil {
		return nil, err
	}
	if in.Limit != "" {
		limit, _ := strconv.ParseInt(in.Limit, 10, 64) // the pattern admits only valid numbers
		query.Limit = &limit
	}
	return respond(view.GetDemand(ctx, measured, query))
}

func getStatsBetween(ctx context.Context, view fleet.TrafficView, in *statsInput) (model.Stats, error) {
	from, to, err := parseTimeRange(in.From, in.To)
	if err != nil {
		return model.Stats{}, err
	}
	if from.IsZero() {
		last, err := model.ParseRange(in.Last)
		if err != nil {
			return model.Stats{}, err
		}
		from = to.Add(-last)
	}
	return view.GetStatsBetween(ctx, from, to)
}
