package web

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-limiter/weir/internal/demand"
	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/web/internal/chart"
	"github.com/weir-limiter/weir/web/internal/ui"
)

// demandRanges omits the live range, because demand is stored by the hour.
var demandRanges = timeRanges[1:]

func buildDemandURL(ruleID string) string { return buildRuleURL(ruleID) + "/demand" }

// demandView is a demand analysis with the attributes that its rule counts by.
type demandView struct {
	model.Demand
	per []string
}

func (c *console) showDemand(r request) (view, error) {
	stored, err := c.loadRule(r)
	if err != nil {
		return view{}, err
	}
	selected := findTimeRange(cmp.Or(r.Form.Get("range"), "day"))
	form := ui.Form{Values: r.Form.Clone()}
	form.Values.Set("range", selected.name)
	form.Values.Set("limit", cmp.Or(r.Form.Get("limit"), formatInt(stored.Limit)))
	form.Values.Set("percentile", cmp.Or(r.Form.Get("percentile"), formatInt(model.DefaultPercentile)))
	form.Values.Set("margin", cmp.Or(r.Form.Get("margin"), formatInt(model.DefaultMarginPercent)))
	d := demandView{per: stored.WithDefaults().Per}
	query, err := parseDemandQuery(form)
	if err == nil {
		query.Last = selected.length
		d.Demand, err = r.fleet.GetDemand(r.Context(), stored.Rule, query)
	}
	if err != nil {
		form.Errors = toFieldErrors(err)
	}
	return view{title: "Demand of " + stored.ID, section: rulesSection, refreshInterval: configRefreshInterval, body: demandPage(r, stored, selected, form, d)}, nil
}

func parseDemandQuery(form ui.Form) (model.DemandQuery, error) {
	limit, err := parseCountField(form.Values.Get("limit"), "limit")
	query := model.DemandQuery{Limit: &limit, AllowStale: true}
	for name, field := range map[string]*float64{"percentile": &query.Percentile, "margin": &query.MarginPercent} {
		var parseErr error
		if *field, parseErr = strconv.ParseFloat(strings.TrimSpace(form.Values.Get(name)), 64); parseErr != nil {
			err = newFieldError(name, "expected a number")
		}
	}
	return query, err
}

// predictRefusals applies the limit of edited to the last day of its stored rule. It returns nil if the rule has
// no measurements with the window and the attributes of edited, or if they cannot be read.
func predictRefusals(r request, edited rule.Rule) *demandView {
	edited = edited.WithDefaults()
	if edited.ID != r.ruleID() || !demand.IsMeasurable(&edited) {
		return nil
	}
	query := model.DemandQuery{Percentile: model.DefaultPercentile, MarginPercent: model.DefaultMarginPercent, AllowStale: true}
	result, err := r.fleet.GetDemand(r.Context(), edited, query)
	if err != nil || result.Subjects == 0 {
		return nil
	}
	return &demandView{result, edited.Per}
}

func (d demandView) buildHistogram() chart.Histogram {
	h := chart.Histogram{Title: "Subjects by peak demand", Threshold: chart.Threshold{Label: "Limit", Value: float64(d.Limit)}}
	for _, bucket := range d.Histogram {
		h.Counts = append(h.Counts, float64(bucket.Subjects))
	}
	return h
}

func (d demandView) describeAccuracy() string {
	if d.Estimated {
		return "estimated from a sample"
	}
	return "every subject"
}

func (d demandView) describePrediction() string {
	return "An estimated " + ui.Pluralize(d.WouldRefuse.Requests, "request") + " from " +
		ui.FormatCount(d.WouldRefuse.Subjects) + " of " + ui.Pluralize(d.Subjects, "subject")
}

// formatSubjectName returns the text for a subject that may have no name.
func (d demandView) formatSubjectName(peak model.SubjectPeak) string {
	if len(d.per) == 0 {
		return "all callers"
	}
	return cmp.Or(peak.Name, "(name not sampled)")
}

// findSubjectURL returns the page of the narrowest attribute in the name of peak, or "" if there is none.
func (d demandView) findSubjectURL(peak model.SubjectPeak) string {
	values := strings.Split(peak.Name, protocol.SubjectSeparator)
	switch attribute := findNarrowestAttribute(d.per); {
	case peak.Key != "":
		return buildSubjectURL(rule.AttrKey, peak.Key)
	case attribute == "" || peak.Name == "" || len(values) != len(d.per):
		return ""
	default:
		return buildSubjectURL(attribute, values[slices.Index(d.per, attribute)])
	}
}
