package e2e

import (
	"slices"
	"strings"
	"testing"
)

func TestExplain_OverrideRollbackResetAndBlock(t *testing.T) {
	const noisy = `{"tenant":"noisy","tier":"free","key":"sk_live_0123456789abcdef"}`
	s := startStandalone(t)
	b := s.openAdminBrowser()

	b.navigateBy(".nav", "Rules")
	b.navigateBy("main", "New rule")
	b.navigateBy("main", "Plan quota")
	b.fillField("[name=id]", "plan-free")
	b.fillField("[name=limit]", "17")
	b.fillField("[name=window]", "366 days")
	b.waitForText("#preview", "up to 34 can pass across a boundary")
	b.waitForText("#preview", "While Redis is down")
	b.navigateBy("aside", "Save")
	b.waitForText("#notice", "Saved as revision 1")
	b.waitForText("#rollout", "1 of 1")

	b.navigateBy(".nav", "Overview")
	s.expectStatuses(`{"tenant":"quiet","tier":"free"}`, statusAllowed)
	s.expectStatuses(noisy, append(slices.Repeat([]int{statusAllowed}, 17), statusRefused, statusRefused, statusRefused)...)
	b.waitForText("#by-scope .legend", "tenant 3")
	b.waitForText("#by-scope .legend", "rule change")
	b.waitForText("#keys", "sk_…def")

	b.navigateBy("#tenants", "noisy")
	b.navigateBy("#balances", "Reset, override or block")
	b.waitForText("#verdicts", "refused now by plan-free")
	b.waitForText("#verdicts tbody", "0 17")
	if page := mustEvaluate[string](b, `location.href + document.documentElement.outerHTML`); strings.Contains(page, "0123456789abcdef") {
		t.Error("the page contains the plaintext key, expected only its fingerprint")
	}
	b.fillField("#override [name=limit]", "1,000")
	b.fillField("#override [name=reason]", "launch week")
	b.navigateBy("#override", "Grant override")
	b.waitForText("#notice", "Set a limit of 1,000 for tenant=noisy")
	s.expectStatuses(noisy, statusAllowed)

	b.navigateBy("#verdicts", "plan-free")
	b.navigateBy(".tabs", "Overrides (1)")
	b.waitForText("#overrides", "tenant=noisy 1,000 in 1 h launch week")
	b.navigateBy(".tabs", "History")
	b.waitForText("#revision-2 ins", "limit 1000")
	b.navigateBy("#revision-1", "Roll back to this")
	b.waitForText(".diff del", "overrides[tenant=noisy]")
	b.navigateBy("main", "Roll back")
	b.waitForText("#notice", "Rolled back as revision 3")
	s.expectStatuses(noisy, statusRefused)

	b.openPage("/console/decisions?outcome=refused")
	b.navigateBy("#tail", "Explain")
	b.navigateBy("#remedies", "Reset the balance")
	b.waitForText("#verdicts tbody", "17 17 / ")
	s.expectStatuses(noisy, statusAllowed)
	b.navigateBy("#override", "Block")
	s.expectStatuses(noisy, statusRefused)
	s.expectStatuses(`{"tenant":"quiet","tier":"free"}`, statusAllowed)

	b.navigateBy(".nav", "Audit log")
	b.waitForText("#audit", "counter.reset")
}
