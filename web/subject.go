package web

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/web/internal/chart"
	"github.com/weir-limiter/weir/web/internal/ui"
)

const (
	subjectPath = basePath + "/subject"
	// maxSubjectRows bounds each of the short lists on a subject's page.
	maxSubjectRows = 10
	// subjectRefreshInterval is longer than a live range's, because each refresh reads the history and asks the workers.
	subjectRefreshInterval = 5 * feedInterval
)

// subjectAttributes are the attributes that have a page per value, from the broadest to the narrowest.
var subjectAttributes = []string{rule.AttrTenant, rule.AttrUser, rule.AttrKey, rule.AttrIP}

var subjectKinds = map[string]string{rule.AttrTenant: "Tenant", rule.AttrUser: "User", rule.AttrKey: "Key", rule.AttrIP: "Address"}

// findNarrowestAttribute returns the last of subjectAttributes that is in per, or "" if there is none.
func findNarrowestAttribute(per []string) string {
	for _, attribute := range slices.Backward(subjectAttributes) {
		if slices.Contains(per, attribute) {
			return attribute
		}
	}
	return ""
}

// buildSubjectURL returns the page of a tenant, user, key fingerprint or address. The value is in the query, where
// any name survives the cleaning of paths.
func buildSubjectURL(attribute, value string) string {
	return timeRange{}.buildSubjectURL(attribute, value)
}

func (t timeRange) buildSubjectURL(attribute, value string) string {
	if address, isValid := rule.ParseAddress(value); isValid && attribute == rule.AttrIP {
		value = rule.FormatClient(address)
	}
	return buildURL(subjectPath, append(t.listParams(), attribute, formatFilterValue(value))...)
}

// subjectView is the view model of a subject's page.
type subjectView struct {
	attribute, value string
	// name is value, or a key's masked form.
	name     string
	refusals refusalList
	traffic  traffic
	// usageChart and usageTotals are set only for a tenant.
	usageChart  chart.Chart
	usageTotals []model.UsageTotal
	// explanation is for the subject's latest known request. explainErr is why it is missing.
	explanation explainResult
	explainErr  error
	overrides   []subjectOverride
	revisions   []model.Revision
	// plan is set only for a tenant.
	plan *tenantPlan
}

type subjectOverride struct {
	ruleID string
	rule.Override
}

func (c *console) showSubject(r request) (view, error) {
	if !c.isFilterRedacted(r.Form) {
		return c.redirectToFilter(r)
	}
	index := slices.IndexFunc(subjectAttributes, func(attribute string) bool { return parseFilterValue(r.Form.Get(attribute)) != "" })
	if index < 0 {
		return showFind(r)
	}
	s := subjectView{attribute: subjectAttributes[index], value: parseFilterValue(r.Form.Get(subjectAttributes[index]))}
	for _, load := range []func(request, *subjectView) error{loadSubjectRefusals, loadSubjectUsage, c.loadSubjectRules, c.loadSubjectPlan} {
		if err := load(r, &s); err != nil {
			return view{}, err
		}
	}
	return view{title: subjectKinds[s.attribute] + " " + s.name, section: findSection, refreshInterval: subjectRefreshInterval, body: subjectPage(r, s)}, nil
}

// buildSubjectFilters returns the filters that select one subject in the recent decisions and in the history.
func buildSubjectFilters(attribute, value string) (model.Filter, model.RefusalQuery, error) {
	filter, err := model.ParseFilter(url.Values{attribute: {value}})
	return filter, model.RefusalQuery{Tenant: filter.Tenant, User: filter.User, Key: filter.Key, IP: filter.IP, AllowStale: true}, err
}

func loadSubjectRefusals(r request, s *subjectView) error {
	selected, err := r.selectTimeRange("day")
	if err != nil {
		return err
	}
	filter, query, err := buildSubjectFilters(s.attribute, s.value)
	if err != nil {
		return err
	}
	if s.refusals, err = loadRefusals(r, query, selected); err != nil {
		return err
	}
	s.findLatestRequest(r, filter)
	query.From, query.To = selected.resolveBounds()
	s.traffic.timeRange = selected
	s.traffic.Series, err = r.fleet.GetRefusalSeries(r.Context(), query)
	return err
}

// findLatestRequest selects a request to explain, because rules also depend on the tier, the endpoint and so on. It
// prefers a listed refusal to a recent decision, and sets the subject's name from it.
func (s *subjectView) findLatestRequest(r request, filter model.Filter) {
	q := &s.explanation.request
	s.name = s.value
	maskedKey := ""
	if refusals := s.refusals.Refusals; len(refusals) > 0 && refusals[0].Example != nil {
		*q = refusals[0].Example.Request
		maskedKey = refusals[0].Example.MaskedKey
	} else if recent := r.fleet.ListDecisions(filter, 1).Decisions; len(recent) > 0 {
		*q = recent[0].Request
		maskedKey = recent[0].MaskedKey
	}
	*mapRequestFields(q)[s.attribute] = s.value
	switch s.attribute {
	case rule.AttrKey:
		s.name = cmp.Or(maskedKey, abbreviateFingerprint(s.value))
	case rule.AttrIP:
		q.IP = strings.TrimSuffix(s.value, "/64")
	}
}

func loadSubjectUsage(r request, s *subjectView) error {
	if s.attribute != rule.AttrTenant {
		return nil
	}
	from, to := s.traffic.timeRange.resolveBounds()
	step := time.Hour
	if to.Sub(from)+2*step > maxHourlyRange {
		step = model.Day
	}
	query := model.UsageQuery{Tenant: s.value, From: from.Truncate(step), To: to.Add(step - 1).Truncate(step), By: "total", WithTotals: true, Limit: 1}
	page, _, err := r.fleet.PreviewUsage(r.Context(), query)
	if err != nil {
		return err
	}
	slices.SortFunc(page.Totals, func(a, b model.UsageTotal) int { return cmp.Compare(b.Cost, a.Cost) })
	s.usageTotals = page.Totals[:min(len(page.Totals), maxUsageTotals)]
	query.WithTotals = false
	query.Limit = 0
	s.usageChart, err = loadUsageChart(r, query, s.usageTotals)
	for i := range s.usageChart.Overlays {
		s.usageChart.Overlays[i].Summary = ui.FormatCount(s.usageTotals[i].Cost)
	}
	return err
}

func (c *console) loadSubjectRules(r request, s *subjectView) (err error) {
	result := &s.explanation
	if result.rules, err = c.service.GetRules(r.Context(), r.principal); err != nil {
		return err
	}
	s.overrides = listSubjectOverrides(result.rules, s.attribute, s.value)
	result.Explained, s.explainErr = r.fleet.Explain(r.Context(), result.request)
	result.Rules = slices.DeleteFunc(result.Rules, func(verdict limiter.RuleVerdict) bool { return !verdict.Applies })

	query := model.HistoryQuery{Limit: maxMarkers, Changes: 1}
	query.From, query.To = s.traffic.timeRange.resolveBounds()
	s.revisions, err = c.service.ListRevisions(r.Context(), r.principal, query)
	s.traffic.markers = buildMarkers(s.revisions)
	return err
}

// listSubjectOverrides returns the overrides that name value.
func listSubjectOverrides(snapshot *store.Snapshot, attribute, value string) (overrides []subjectOverride) {
	for i := range snapshot.Rules {
		for _, packed := range snapshot.Rules[i].GetOverrideList().All() {
			if override := packed.Unpack(); slices.Contains(override.Match[attribute], value) {
				overrides = append(overrides, subjectOverride{snapshot.Rules[i].ID, override})
			}
		}
	}
	return overrides
}

func (s subjectView) buildRefusalChart() chart.Chart {
	c := s.traffic.newChart("subject-refusals", "Refusals", "No refusals")
	c.Unit = chart.Count
	values := mapToFloats(s.traffic.Points, func(point model.Point) int64 { return point.Refused })
	c.Series = []chart.Series{{Name: "Refused", Style: refusedStyle, Values: values, Summary: ui.FormatCount(s.traffic.Total.Refused)}}
	return c
}
