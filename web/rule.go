package web

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/web/internal/ui"
)

// storedRule is a rule together with the snapshot that it was read from.
type storedRule struct {
	rule.Rule
	snapshot *store.Snapshot
}

// ruleID returns the rule id in the URL path, or "" for a page that has none.
func (r request) ruleID() string { return chi.URLParam(r.Request, "id") }

// findRule reads the rule that the URL path names. The result has an empty ID if there is no such rule.
func (c *console) findRule(r request) (storedRule, error) {
	snapshot, err := c.service.GetRules(r.Context(), r.principal)
	if err != nil {
		return storedRule{}, err
	}
	found, _ := snapshot.Rule(r.ruleID())
	return storedRule{found, snapshot}, nil
}

// loadRule is like findRule, but a missing rule is a 404 error.
func (c *console) loadRule(r request) (storedRule, error) {
	stored, err := c.findRule(r)
	if err == nil && stored.ID == "" {
		message := fmt.Sprintf("There is no rule %.128q. If it was deleted, you can restore it from the history.", r.ruleID())
		return stored, httpError{http.StatusNotFound, message}
	}
	return stored, err
}

func (s storedRule) version() int64 { return s.snapshot.Version(s.ID) }

func (s storedRule) buildLimitMetric() ui.Metric {
	effective := s.WithDefaults()
	if s.Adaptive != nil {
		return ui.Metric{Value: ui.FormatCount(s.Adaptive.Min) + " to " + ui.FormatCount(s.Adaptive.Max), Note: "at once, adaptive"}
	}
	return ui.Metric{Value: formatLimit(&effective), Note: string(effective.Algorithm) + ", " + string(effective.Consistency)}
}

func (s storedRule) buildTabs(r request) []ui.Link {
	tabs := []ui.Link{
		{Label: "Traffic", URL: buildRuleURL(s.ID)},
		{Label: "Demand", URL: buildDemandURL(s.ID)},
		{Label: "Overrides (" + ui.FormatCount(s.CountOverrides()) + ")", URL: buildOverridesURL(s.ID)},
		{Label: "History", URL: buildRuleURL(s.ID) + "/history"},
	}
	for i := range tabs {
		tabs[i].Current = tabs[i].URL == r.URL.Path
	}
	return tabs
}

func (c *console) showRuleTraffic(r request) (view, error) {
	stored, err := c.loadRule(r)
	if err != nil {
		return view{}, err
	}
	t, err := c.loadTraffic(r, stored.ID)
	if err != nil {
		return view{}, err
	}
	trial, err := c.findTrial(r, stored)
	if err == nil && trial != nil {
		t, err = c.restrictToTrial(r, t, *trial)
	}
	if err != nil {
		return view{}, err
	}
	body := ruleTrafficPage(r, stored, trial, t, r.fleet.GetRollout(stored.version()), r.fleet.ListShares(stored.ID))
	return view{title: stored.ID, section: rulesSection, refreshInterval: t.timeRange.refreshInterval, body: body}, nil
}

func (c *console) deleteRule(r request) (view, error) {
	if _, err := c.service.DeleteRule(r.Context(), r.principal, r.ruleID(), r.requireFormVersion()); err != nil {
		return view{}, err
	}
	return redirectTo(rulesSection.url, "Deleted "+r.ruleID()+". You can restore it from the history.")
}

// listRuleFallbackURLs returns the rule's page, then the pages to display if the rule or draft has been deleted.
func listRuleFallbackURLs(r request) []string {
	return []string{buildRuleURL(r.ruleID()), buildRuleURL(strings.TrimSuffix(r.ruleID(), model.DraftSuffix)), rulesSection.url}
}
