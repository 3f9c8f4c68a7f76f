package api

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humachi"
	"github.com/go-chi/chi/v5/middleware"

	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/fleet"
	"github.com/weir-limiter/weir/server/model"
)

type usageInput struct {
	From         string `query:"from" doc:"A date such as 2031-01-31, in UTC, or an RFC 3339 time."`
	To           string `query:"to" doc:"As from. Exclusive."`
	Tenant       string `query:"tenant" doc:"A tenant's exact name."`
	TenantSearch string `query:"q" doc:"Part of a tenant's name, in any case."`
	Rule         string `query:"rule"`
	Region       string `query:"region"`
	By           string `query:"by" enum:"hour,day,billing_period,total" default:"hour"`
	Split        bool   `query:"split" doc:"Split a rule with a unit by its other per attributes, such as model. CSV gains the columns attributes and unit."`
	Limit        int    `query:"limit" minimum:"1" maximum:"100000" default:"10000" doc:"The rows in a page of JSON. CSV has every row."`
	Offset       int    `query:"offset" minimum:"0"`
	Format       string `query:"format" enum:"json,csv" doc:"By default JSON, unless Accept asks for text/csv."`
	BOM          bool   `query:"bom" doc:"Start the CSV with a byte order mark, so that Excel opens it as UTF-8."`
	Accept       string `header:"Accept" hidden:"true"`
}

func (h *handler) registerUsageRoutes() {
	operation := register(h, route{pattern: "GET /usage", id: "get-usage", summary: "Get the admitted cost per tenant, rule, region and period", role: model.RoleTenantReader}, h.getUsage)
	operation.Responses["200"].Content = map[string]*huma.MediaType{
		"application/json": {Schema: h.getSchema(reflect.TypeFor[model.UsagePage]())},
		"text/csv":         {Schema: &huma.Schema{Type: huma.TypeString}},
	}
}

func (h *handler) getUsage(ctx context.Context, principal auth.Principal, in *usageInput) (*huma.StreamResponse, error) {
	view, err := h.service.Usage(principal)
	if err != nil {
		return nil, err
	}
	query := model.UsageQuery{
		Tenant: in.Tenant, TenantSearch: in.TenantSearch, Rule: in.Rule, Region: in.Region, By: in.By, Split: in.Split,
		Limit: in.Limit, Offset: in.Offset, WithTotals: true, WithBOM: in.BOM,
	}
	query.From, query.To, err = parseTimeRange(in.From, in.To)
	if err != nil {
		return nil, err
	}
	if in.Format == "csv" || in.Format == "" && strings.Contains(in.Accept, "text/csv") {
		return &huma.StreamResponse{Body: func(out huma.Context) { h.writeUsageCSV(out, view, query) }}, nil
	}
	page, err := view.GetUsage(ctx, query)
	return &huma.StreamResponse{Body: func(out huma.Context) {
		out.SetHeader("Content-Type", "application/json")
		_ = json.NewEncoder(out.BodyWriter()).Encode(page)
	}}, err
}

// writeUsageCSV aborts the connection on an error after the first write, so that a client cannot take a truncated
// export for a complete one.
func (h *handler) writeUsageCSV(out huma.Context, view fleet.UsageView, query model.UsageQuery) {
	r, w := humachi.Unwrap(out)
	w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	trackingWriter := middleware.NewWrapResponseWriter(w, r.ProtoMajor)
	err := view.WriteUsageCSV(r.Context(), trackingWriter, query)
	switch {
	case err != nil && trackingWriter.Status() != 0:
		h.logger.Warn("usage export aborted", "error", err)
		panic(http.ErrAbortHandler)
	case err != nil:
		h.writeError(w, r, err)
	}
}
