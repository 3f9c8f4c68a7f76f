package web

import (
	"strings"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/web/internal/ui"
)

// maxDecisionRows is about three screens, and small enough to resend every second.
const maxDecisionRows = 100

var outcomeOptions = append(ui.BuildOptions("any", "allowed", "refused", string(protocol.WouldRefuse)), ui.BuildOptions("", limiter.Reasons...)...)

func (c *console) showDecisions(r request) (view, error) {
	if !c.isFilterRedacted(r.Form) {
		return c.redirectToFilter(r)
	}
	selected, err := r.selectTimeRange("")
	if err != nil {
		return view{}, err
	}
	d := decisionsView{form: ui.Form{Values: r.Form}, timeRange: selected}
	filter, err := model.ParseFilter(parseFilterValues(r.Form))
	switch {
	case err == nil && d.isLive():
		d.recent = r.fleet.ListDecisions(filter, maxDecisionRows)
	case err == nil:
		d.refusals, err = loadFilteredRefusals(r, filter, selected)
	}
	if err != nil {
		d.form.Errors = toFieldErrors(err)
	}
	return view{title: "Decisions", section: decisionsSection, refreshInterval: selected.refreshInterval, body: decisionsPage(r, d)}, nil
}

// decisionsView has recent decisions in the live range, and refusal history in the others.
type decisionsView struct {
	form      ui.Form
	timeRange timeRange
	recent    model.DecisionList
	refusals  refusalList
}

func (d decisionsView) isLive() bool { return d.timeRange == timeRanges[0] }

// describeCompleteness says which of the matching decisions list contains.
func describeCompleteness(list model.DecisionList) string {
	count := ui.FormatCount(len(list.Decisions))
	var totalWeight float64
	for _, sample := range list.Decisions {
		totalWeight += sample.Weight
	}
	var description string
	switch {
	case list.Sampled && int(totalWeight) > len(list.Decisions):
		description = "A sample that favors refusals: these " + count + " represent about " + ui.FormatCompact(int64(totalWeight)) + " decisions"
	case list.Sampled:
		description = "A sample that favors refusals: matching decisions may be missing"
	case list.Truncated:
		description = "The latest " + count + " decisions"
	case list.Expired:
		description = "Recent decisions"
	default:
		return "Every decision, newest first"
	}
	if list.Expired && !list.Truncated {
		description += ". Those before " + ui.FormatTimestamp(list.Since) + " are no longer stored"
	}
	return description
}

func classifyOutcome(outcome protocol.Outcome) ui.State {
	switch {
	case outcome.Refused():
		return ui.Bad
	case outcome == protocol.WouldRefuse:
		return ui.Info
	}
	return ui.Good
}

func formatOutcome(outcome protocol.Outcome) string {
	text := strings.ReplaceAll(string(outcome), "_", " ")
	if outcome.Refused() {
		return "429 " + text
	}
	return text
}
