package e2e

import (
	"net/http"
	"testing"
)

func TestTrial_DraftIsEnforced(t *testing.T) {
	const acme = `{"tenant":"acme"}`
	s := startStandalone(t)
	s.putRule("search", `{"scope":"tenant","limit":8,"window":"1d"}`)
	b := s.openAdminBrowser()
	b.openPage("/console/rules/search/edit")
	b.fillField("[name=limit]", "2")
	b.navigateBy("aside", "Try in shadow")
	b.waitForText("h1", "search.draft")

	s.expectStatuses(acme, statusAllowed, statusAllowed, statusAllowed, statusAllowed, statusAllowed, statusAllowed, statusAllowed, statusAllowed)
	b.waitForText("#trial", "would have refused 75.0%")
	b.waitForText("#trial", "Most refused: acme")
	s.expectStatuses(acme, statusRefused)

	s.callAPI(http.MethodPut, "/rules/search", `{"scope":"tenant","limit":8,"window":"1d","overrides":[{"match":{"tenant":"evil"},"limit":0}]}`)
	b.openPage("/console/rules/search.draft")
	before := s.getRevision()
	b.navigateBy("#trial", "Enforce")
	b.waitForText("#limit", "2 / 1d")
	if actual := s.getRule("search"); actual.Action != "" || actual.CountOverrides() != 1 || s.getRule("search.draft").ID != "" || s.getRevision() != before+1 {
		t.Errorf("search is %+v at revision %d: expected it enforced with its block, and the draft gone, in one revision", actual, s.getRevision())
	}
	s.expectStatuses(`{"tenant":"globex"}`, statusAllowed, statusAllowed, statusRefused)

	b.openPage("/console/new-rule?template=login")
	b.navigateBy("aside", "Try in shadow")
	const login = `{"ip":"203.0.113.9","endpoint":"/login","method":"POST"}`
	s.expectStatuses(login, statusAllowed, statusAllowed, statusAllowed, statusAllowed, statusAllowed, statusAllowed)
	b.navigateBy("#trial", "Enforce")
	s.expectStatuses(login, statusRefused)
}
