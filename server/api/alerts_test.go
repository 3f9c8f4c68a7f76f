package api_test

import "testing"

func TestAlertSettings_StaleWriteIsRejectedAndChangesAreAudited(t *testing.T) {
	c := startWithAdminClient(t)
	stale := "If-Match: " + c.Expect(200, "GET /alerts/settings", "").ExpectContains(`"revision":1`).Header.Get("ETag")
	c.Expect(200, "PATCH /alerts/settings", `{"quota_percent":75,"rule_percent":{"absent":5}}`, stale).
		ExpectContains(`"revision":2`, `no rule has the id \"absent\"`)
	c.Expect(412, "PATCH /alerts/settings", `{"quota_percent":60}`, stale)
	c.Expect(412, "PATCH /alerts/settings", `{"quota_percent":60,"revision":1}`)
	c.Expect(200, "PATCH /alerts/settings", `{"min_checks":7}`).ExpectContains(`"quota_percent":75`, `"revision":3`)
	c.Expect(200, "GET /audit", "").ExpectContains("quota_percent: 90 → 75; rule_percent.absent: unset → 5", "min_checks: 50 → 7")
}
