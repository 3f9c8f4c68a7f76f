package e2e

import (
	"slices"
	"strings"
	"testing"
)

func TestCluster_TrialConflictAndRollbackAcrossServers(t *testing.T) {
	first, second := startTwoServers(t)
	first.putRule("search", `{"scope":"tenant","limit":8,"window":"1d","consistency":"strict"}`)
	alice := first.openAdminBrowser()
	bob := second.openAdminBrowser()
	for _, b := range []*browser{alice, bob} {
		b.expectError("status of 412")
		b.expectError("status of 409")
		b.openPage("/console/rules/search/edit")
	}

	// A trial that conflicts with a save on the other server is still only a draft.
	alice.fillField("[name=limit]", "5")
	bob.fillField("[name=limit]", "10")
	bob.navigateBy("aside", "Save")
	bob.openPage("/console/rules/search/edit")
	alice.navigateBy("aside", "Try in shadow")
	alice.waitForText("#conflict ins", "limit: 10")
	alice.navigateBy("#conflict", "Save mine in its place")
	alice.waitForText("h1", "search.draft")
	first.expectStatuses(`{"tenant":"acme"}`, append(slices.Repeat([]int{statusAllowed}, 10), statusRefused)...)
	alice.waitForText("#trial", "Most refused: acme")

	// A second trial replaces the first only on request, and its result starts from zero.
	bob.fillField("[name=limit]", "1")
	bob.navigateBy("aside", "Try in shadow")
	bob.waitForText("#conflict", "another trial")
	bob.navigateBy("#conflict", "Save mine in its place")
	second.waitForRollout()
	alice.waitForText("#trial ins", "limit: 1")
	// The second in which a trial replaces another is attributed to neither.
	alice.waitForFeedMessages()
	first.expectStatuses(`{"tenant":"globex"}`, slices.Repeat([]int{statusAllowed}, 10)...)
	for _, b := range []*browser{alice, bob} {
		b.waitForText("#trial", "would have refused 90.0%")
		b.waitForText("#trial", "9 of 10. Most refused: globex.")
	}

	// Enforcing keeps an override that was added to the draft, on every worker.
	bob.navigateBy(".tabs", "Overrides (0)")
	bob.fillField("#override [name=match]", "tenant=vip")
	bob.fillField("#override [name=limit]", "4")
	bob.navigateBy("#override", "Grant override")
	alice.waitForText("#trial ins", "overrides[tenant=vip]")
	alice.navigateBy("#trial", "Enforce")
	first.expectStatuses(`{"tenant":"vip"}`, statusAllowed, statusAllowed, statusAllowed, statusAllowed, statusRefused)
	first.expectStatuses(`{"tenant":"initech"}`, statusAllowed, statusRefused, statusRefused, statusRefused)

	// A rollback that another server's write has outdated shows the new plan before it is applied.
	bob.openPage("/console/rollback?to=2")
	first.putRule("later", `{"scope":"ip","limit":1,"window":"1s"}`)
	bob.navigateBy("main", "Roll back")
	bob.waitForText("#problems", "Nothing was changed")
	bob.waitForText(".diff", "later deleted")
	bob.navigateBy("main", "Roll back")
	bob.waitForText("#notice", "Rolled back")
	alice.waitForText("#limit", "10 / 1d")
	first.expectStatuses(`{"tenant":"umbrella"}`, append(slices.Repeat([]int{statusAllowed}, 10), statusRefused)...)

	// A block is visible in Explain on the page that reports it, and a killed worker on the other server too.
	alice.openPage("/console/explain?tenant=hooli")
	alice.navigateBy("#override", "Block")
	if verdict := alice.getText("#verdicts h2"); !strings.Contains(verdict, "refused now") {
		t.Errorf("verdict right after Block = %q, expected refused", verdict)
	}
	alice.openPage("/console")
	alice.waitForText("#fleet", "Healthy")
	first.workerProcesses[3].Kill()
	alice.waitForText("#fleet", "1 lost")
	alice.navigateBy(".nav", "Workers")
	alice.waitForText("#workers tbody tr:first-child", "lost")
}
