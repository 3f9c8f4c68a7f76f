package web

import (
	"cmp"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/web/internal/ui"
)

// maxCountOrderedRange is the longest range whose refusals are ordered by count, which reads all of its rows. It
// is the step of the week's charts, so that a click on a spike lists its largest contributors first.
const maxCountOrderedRange = 2 * time.Hour

// refusalList is the view model of a page of refusal history.
type refusalList struct {
	model.RefusalPage
	timeRange        timeRange
	isOrderedByCount bool
	pages            pagination
}

// loadRefusals reads the page of query that the "offset" parameter selects, in the range selected.
func loadRefusals(r request, query model.RefusalQuery, selected timeRange) (list refusalList, err error) {
	query.From, query.To = selected.resolveBounds()
	query.OrderByCount = selected.isFixed() && selected.length <= maxCountOrderedRange
	query.Limit = pageSize
	query.Offset = int(r.parseIntParam("offset"))
	query.AllowStale = true
	list = refusalList{timeRange: selected, isOrderedByCount: query.OrderByCount}
	list.RefusalPage, err = r.fleet.ListRefusals(r.Context(), query)
	list.pages = r.newPagination(query.Offset, list.More)
	return list, err
}

// loadFilteredRefusals is loadRefusals for the filter of the Decisions page.
func loadFilteredRefusals(r request, filter model.Filter, selected timeRange) (refusalList, error) {
	query := model.RefusalQuery{
		Rule: filter.Rule, Tenant: filter.Tenant, User: filter.User, IP: filter.IP,
		Key: cmp.Or(resolveMaskedKey(r, filter.Key), filter.Key),
	}
	switch outcome := protocol.Outcome(filter.Outcome); {
	case !outcome.Refused():
		return refusalList{}, newFieldError("outcome", "only refusals are kept beyond the live range")
	case outcome != model.AnyRefusal:
		query.Reason = filter.Outcome
	}
	return loadRefusals(r, query, selected)
}

func (l refusalList) describeOrder() string {
	if l.isOrderedByCount {
		return "exact, largest first"
	}
	return "exact, newest first"
}

// formatKeyName returns the masked key of a refusal, or the start of its fingerprint.
func formatKeyName(refusal model.Refusal) string {
	if refusal.Example != nil && refusal.Example.MaskedKey != "" {
		return refusal.Example.MaskedKey
	}
	return abbreviateFingerprint(refusal.Key)
}

func abbreviateFingerprint(fingerprint string) string {
	const visibleLength = len(rule.FingerprintPrefix) + 8
	return fingerprint[:min(len(fingerprint), visibleLength)] + "…"
}

// describeRefusal returns the limit at the time, and the reason unless it is that limit.
func describeRefusal(refusal model.Refusal) string {
	text := "limit " + ui.FormatCount(refusal.Limit)
	if refusal.Reason != string(limiter.OverLimit) {
		text += " · " + formatOutcome(protocol.Outcome(refusal.Reason))
	}
	return text
}
