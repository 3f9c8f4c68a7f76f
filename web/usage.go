package web

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/web/internal/chart"
	"github.com/weir-limiter/weir/web/internal/ui"
)

var (
	usageGroupings = []string{"total", "day", "hour"}
	// The title and the time layout of the time column, by grouping. The "total" grouping has no such column.
	usageTimeColumns = map[string]string{"day": "Day", "hour": "Hour"}
	usageTimeLayouts = map[string]string{"day": time.DateOnly, "hour": "2006-01-02 15:04"}
)

// parseUsageQuery parses the filters, which default to today's totals. It writes the defaults into form.
func parseUsageQuery(form url.Values) (query model.UsageQuery, err error) {
	today := time.Now().UTC().Format(time.DateOnly)
	form.Set("from", cmp.Or(form.Get("from"), today))
	form.Set("through", cmp.Or(form.Get("through"), today))
	form.Set("by", cmp.Or(form.Get("by"), "total"))
	values := parseFilterValues(form)
	query = model.UsageQuery{Rule: values.Get("rule"), Region: values.Get("region"), By: values.Get("by"), Split: values.Get("split") == "true"}
	if strings.HasPrefix(strings.TrimSpace(form.Get("tenant")), `"`) {
		query.Tenant = values.Get("tenant")
	} else {
		query.TenantSearch = values.Get("tenant")
	}
	if !slices.Contains(usageGroupings, query.By) {
		return query, newFieldError("by", "expected total, day or hour")
	}
	query.From, query.To, err = parseDateRange(form)
	return query, err
}

// maxUsageTotals keeps the totals about as tall as the chart beside them.
const maxUsageTotals = 5

// usageView is the view model of the Usage page.
type usageView struct {
	form  ui.Form
	rows  []model.Usage
	pages pagination
	// totals has one entry per rule, in descending order of cost.
	totals []model.UsageTotal
	chart  chart.Chart
	// isStale is set if the latest reports may be missing.
	isStale bool
}

func (c *console) showUsage(r request) (view, error) {
	usage := usageView{form: ui.Form{Values: r.Form}}
	if err := usage.load(r); err != nil {
		usage.form.Errors = toFieldErrors(err)
	}
	return buildUsageView(r, usage), nil
}

func buildUsageView(r request, usage usageView) view {
	return view{title: "Usage", section: usageSection, body: usagePage(r, usage)}
}

func (v *usageView) load(r request) error {
	query, err := parseUsageQuery(r.Form)
	if err != nil {
		return err
	}
	pageQuery := query
	pageQuery.Limit = pageSize
	pageQuery.Offset = int(r.parseIntParam("offset"))
	pageQuery.WithTotals = true
	page, isStale, err := r.fleet.PreviewUsage(r.Context(), pageQuery)
	if err != nil {
		return err
	}
	v.rows = page.Usage
	v.pages = r.newPagination(pageQuery.Offset, page.More)
	v.isStale = isStale
	v.totals = page.Totals
	slices.SortStableFunc(v.totals, func(a, b model.UsageTotal) int { return cmp.Compare(b.Cost, a.Cost) })
	v.chart, err = loadUsageChart(r, query, v.listTopTotals())
	return err
}

func (v *usageView) listTopTotals() []model.UsageTotal {
	return v.totals[:min(len(v.totals), maxUsageTotals)]
}

// serveUsageCSV receives the filter form, so it exports the values that were typed even if they were not applied.
func (c *console) serveUsageCSV(w http.ResponseWriter, r request) error {
	query, err := parseUsageQuery(r.Form)
	if err != nil {
		v := buildUsageView(r, usageView{form: ui.Form{Values: r.Form, Errors: toFieldErrors(err)}})
		v.status = toHTTPError(err).status
		v.pageURL = buildURLWithQuery(usageSection.url, r.URL.Query())
		c.writeView(w, r, v)
		return nil
	}
	query.WithBOM = true
	w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	w.Header().Set("Content-Disposition", `attachment; filename="weir-usage-`+r.Form.Get("from")+"-to-"+r.Form.Get("through")+`.csv"`)
	if err := r.fleet.WriteUsageCSV(r.Context(), w, query); err != nil {
		// The file is used for billing, so the download must fail visibly and not end early.
		slog.Error("usage CSV download failed", "error", err)
		panic(http.ErrAbortHandler)
	}
	return nil
}

func buildUsageShortcuts(r request) []ui.Link {
	today := time.Now().UTC()
	first := today.AddDate(0, 0, 1-today.Day())
	buildLink := func(label string, firstDay, lastDay time.Time) ui.Link {
		from := firstDay.Format(time.DateOnly)
		through := lastDay.Format(time.DateOnly)
		isCurrent := from == r.Form.Get("from") && through == r.Form.Get("through")
		return ui.Link{Label: label, URL: buildURLWithQuery(usageSection.url, r.URL.Query(), "from", from, "through", through, "offset", ""), Current: isCurrent}
	}
	return []ui.Link{
		buildLink("Today", today, today), buildLink("This month", first, first.AddDate(0, 1, -1)),
		buildLink("Last month", first.AddDate(0, -1, 0), first.AddDate(0, 0, -1)),
	}
}
