package web

import (
	"cmp"
	"slices"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/web/internal/ui"
)

// ruleRow is a row of the rule list.
type ruleRow struct {
	*rule.Rule
	counts    model.Counts
	sparkline []model.Counts
}

// ruleSortKeys maps a value of the "sort" parameter to the count that it sorts by.
var ruleSortKeys = map[string]func(model.Counts) int64{"checks": countChecks, "refused": countRefusals}

func (c *console) showRules(r request) (view, error) {
	snapshot, err := c.service.GetRules(r.Context(), r.principal)
	if err != nil {
		return view{}, err
	}
	stats, err := r.fleet.GetStats(r.Context(), model.Live)
	if err != nil {
		return view{}, err
	}
	matches := c.searchRules(r, snapshot.Rules)
	if sortKey := ruleSortKeys[r.Form.Get("sort")]; sortKey != nil {
		sortByTraffic(matches, func(id string) int64 { return sortKey(stats.ByRule[id]) })
	}
	matches, pages := paginate(r, matches)
	ids := make([]string, len(matches))
	for i, match := range matches {
		ids[i] = match.ID
	}
	sparklines, err := r.fleet.GetSparklines(r.Context(), model.Live, ids)
	if err != nil {
		return view{}, err
	}
	rows := make([]ruleRow, len(matches))
	for i, id := range ids {
		rows[i] = ruleRow{Rule: matches[i], counts: stats.ByRule[id], sparkline: sparklines[id]}
	}
	body := rulesPage(r, len(snapshot.Rules), rows, pages)
	return view{title: "Rules", section: rulesSection, refreshInterval: 2 * feedInterval, body: body}, nil
}

// sortByTraffic sorts rules by descending count. Idle rules, the majority of a large set, are not compared and
// keep their order.
func sortByTraffic(rules []*rule.Rule, countTraffic func(id string) int64) {
	var active, idle []*rule.Rule
	for _, r := range rules {
		if countTraffic(r.ID) > 0 {
			active = append(active, r)
		} else {
			idle = append(idle, r)
		}
	}
	slices.SortStableFunc(active, func(a, b *rule.Rule) int { return cmp.Compare(countTraffic(b.ID), countTraffic(a.ID)) })
	copy(rules, active)
	copy(rules[len(active):], idle)
}

// formatLimit formats the limit of r with its window. It abbreviates only exact millions, so it never rounds.
// The Envoy importer writes rule.MaxLimit for an unlimited descriptor.
func formatLimit(r *rule.Rule) string {
	if r.Limit == rule.MaxLimit {
		return "unlimited"
	}
	limit := ui.FormatCount(r.Limit)
	if r.Limit > 0 && r.Limit%1e6 == 0 {
		limit = ui.FormatCount(r.Limit/1e6) + "M"
	}
	if r.Algorithm == rule.Concurrency {
		return limit + " concurrent"
	}
	if r.Unit != "" {
		limit += " " + r.Unit
	}
	return limit + " / " + string(r.Window)
}
