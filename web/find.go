package web

import (
	"time"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

var findSection = section{"Find a caller", basePath + "/find", model.RoleViewer, "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 5a1.7 1.7 0 1 0 0 3.4A1.7 1.7 0 0 0 8 5zM4.5 12.5c1-3 6-3 7 0"}

// subjectMatch is a result of a search. label is empty if value can be displayed.
type subjectMatch struct{ attribute, value, label string }

func showFind(request) (view, error) {
	return view{title: findSection.name, section: findSection, body: findPage(false, nil)}, nil
}

// submitFind never puts the search text in a URL or a page, because it may be an API key.
func (c *console) submitFind(r request) (view, error) {
	text := parseFilterValue(r.PostForm.Get("q"))
	if text == "" {
		return showFind(r)
	}
	matches, err := c.findSubjects(r, text)
	if len(matches) == 1 {
		return redirectTo(buildSubjectURL(matches[0].attribute, matches[0].value), "")
	}
	return view{title: findSection.name, section: findSection, body: findPage(true, matches)}, err
}

// findSubjects returns the known subjects that equal text. If there are none, it returns the tenants that contain it.
func (c *console) findSubjects(r request, text string) (matches []subjectMatch, _ error) {
	_, isAddress := rule.ParseAddress(text)
	_, isFingerprint := rule.ParseFingerprint(text)
	fingerprint := resolveMaskedKey(r, text)
	if fingerprint == "" {
		fingerprint = c.redactKey(text)
	}
	for _, candidate := range []subjectMatch{
		{attribute: rule.AttrTenant, value: text}, {attribute: rule.AttrUser, value: text},
		{rule.AttrKey, fingerprint, abbreviateFingerprint(fingerprint)}, {attribute: rule.AttrIP, value: text},
	} {
		isUnambiguous := candidate.attribute == rule.AttrIP && isAddress || candidate.attribute == rule.AttrKey && isFingerprint
		if isUnambiguous || isSubjectKnown(r, candidate) || candidate.attribute == rule.AttrTenant && !r.isNamespacedSession() && r.wholeFleet.HasTenant(text) {
			matches = append(matches, candidate)
		}
	}
	if len(matches) > 0 {
		return matches, nil
	}
	page, _, err := r.fleet.PreviewUsage(r.Context(), model.UsageQuery{TenantSearch: text, By: "total", Limit: pageSize})
	for i, row := range page.Usage {
		if i == 0 || row.Tenant != page.Usage[i-1].Tenant {
			matches = append(matches, subjectMatch{attribute: rule.AttrTenant, value: row.Tenant})
		}
	}
	return matches, err
}

// isSubjectKnown searches the recent decisions and the last month's refusals. An invalid value is unknown.
func isSubjectKnown(r request, candidate subjectMatch) bool {
	filter, query, err := buildSubjectFilters(candidate.attribute, candidate.value)
	if err != nil {
		return false
	}
	query.From = time.Now().Add(-model.Month)
	query.Limit = 1
	page, err := r.fleet.ListRefusals(r.Context(), query)
	return err == nil && len(page.Refusals)+len(r.fleet.ListDecisions(filter, 1).Decisions) > 0
}
