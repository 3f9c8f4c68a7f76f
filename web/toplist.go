package web

import (
	"cmp"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/web/internal/ui"
)

// These limits keep a top list within about one screen.
const (
	topListRows    = 8
	maxRulesPerRow = 2
)

// topList is the view model of a ranking of subjects.
type topList struct {
	id, title, refusedLabel string
	// attribute is the request attribute that the rows name. It is empty for the subjects of a rule.
	attribute string
	// per holds the attributes that the rule counts by, if attribute is empty.
	per []string
	// ruleID is empty on the overview.
	ruleID string
	rows   []model.HeavyHitter
}

// buildRowURL returns the page of the row's subject, or Explain for a counter of other attributes.
func (l topList) buildRowURL(row model.HeavyHitter) string {
	attribute := cmp.Or(l.attribute, findNarrowestAttribute(l.per))
	if attribute == "" {
		return buildExplainURL(row.Request, l.ruleID, "")
	}
	return buildSubjectURL(attribute, *mapRequestFields(&row.Request)[attribute])
}

// describeRow returns the lines below a row's name: the tenant of a key, and on the overview the refusing rules.
func (l topList) describeRow(row model.HeavyHitter) (lines []string) {
	if l.attribute == rule.AttrKey && row.Request.Tenant != "" {
		lines = append(lines, row.Request.Tenant)
	}
	switch {
	case l.ruleID != "":
		return lines
	case len(row.Rules) == 1:
		return append(lines, "by "+row.Rules[0].Rule)
	}
	for _, refusals := range row.Rules[:min(len(row.Rules), maxRulesPerRow)] {
		lines = append(lines, ui.FormatCount(refusals.Refused)+" by "+refusals.Rule)
	}
	if omittedCount := len(row.Rules) - maxRulesPerRow; omittedCount > 0 {
		lines = append(lines, "and "+ui.Pluralize(omittedCount, "more rule"))
	}
	return lines
}

// computeBar returns the length of a row's bar relative to the first row, in the count that the list is sorted by.
func (l topList) computeBar(row model.HeavyHitter) (ratio float64, color string) {
	first := l.rows[0]
	if l.attribute == "" {
		return ui.ComputeRatio(row.Allowed+row.Refused, first.Allowed+first.Refused), "blue"
	}
	return ui.ComputeRatio(row.Refused, first.Refused), "red"
}
