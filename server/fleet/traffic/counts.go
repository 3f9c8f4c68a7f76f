package traffic

import (
	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

// addOutcome returns counts with n more decisions of outcome.
func addOutcome(counts model.Counts, outcome protocol.Outcome, n int64) model.Counts {
	switch outcome {
	case protocol.Allowed:
		counts.Allowed += n
	case protocol.WouldRefuse:
		counts.WouldRefuse += n
	case protocol.Outcome(limiter.Shed), protocol.Outcome(limiter.OverShare):
		counts.Refused += n
		counts.Shed += n
	default:
		counts.Refused += n
	}
	return counts
}

func newBreakdown() model.Breakdown {
	return model.Breakdown{
		ByScope: map[rule.Scope]model.Counts{}, ByPriority: map[rule.Priority]model.Counts{},
		ByReason: map[limiter.Reason]int64{}, ByRule: map[string]model.Counts{},
	}
}

// addToBreakdown adds count to b. The totals come from totalsSeries: [protocol.AllDecisions] or one rule's id.
func addToBreakdown(b *model.Breakdown, count protocol.Count, totalsSeries string) {
	if count.Series == protocol.LatencySeries {
		return
	}
	outcome := count.Class.Outcome()
	if count.Series != protocol.AllDecisions {
		b.ByRule[count.Series] = addOutcome(b.ByRule[count.Series], outcome, count.N)
	}
	if count.Series == totalsSeries || outcome == protocol.WouldRefuse {
		b.Counts = addOutcome(b.Counts, outcome, count.N)
	}
	if count.Series != totalsSeries {
		return
	}
	priority := count.Class.Priority()
	b.ByPriority[priority] = addOutcome(b.ByPriority[priority], outcome, count.N)
	if scope := count.Class.Scope(); scope != "" {
		b.ByScope[scope] = addOutcome(b.ByScope[scope], outcome, count.N)
	}
	if outcome.Refused() {
		b.ByReason[limiter.Reason(outcome)] += count.N
	}
}

func addToPoint(point *model.Point, count protocol.Count) {
	if point.ByPriority == nil {
		point.ByPriority = map[rule.Priority]model.Counts{}
		point.RefusedByScope = map[rule.Scope]int64{}
	}
	outcome := count.Class.Outcome()
	priority := count.Class.Priority()
	point.Counts = addOutcome(point.Counts, outcome, count.N)
	point.ByPriority[priority] = addOutcome(point.ByPriority[priority], outcome, count.N)
	if outcome.Refused() {
		point.RefusedByScope[count.Class.Scope()] += count.N
	}
}

// computeRate returns the per-second rates of counts over seconds, rounded up.
func computeRate(counts model.Counts, seconds int64) model.Peak {
	divide := func(n int64) int64 { return (n + seconds - 1) / seconds }
	refused := counts.Refused + counts.WouldRefuse
	return model.Peak{Checks: divide(counts.Allowed + refused), Allowed: divide(counts.Allowed), Refused: divide(refused)}
}

func mergePeaks(a, b model.Peak) model.Peak {
	return model.Peak{Checks: max(a.Checks, b.Checks), Allowed: max(a.Allowed, b.Allowed), Refused: max(a.Refused, b.Refused)}
}
