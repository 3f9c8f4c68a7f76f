package e2e

import "testing"

func TestBans_ListAndLift(t *testing.T) {
	s := startStandalone(t)
	const fields = `"scope":"user","limit":1,"window":"1h","ban":{"durations":["1h"]}`
	s.putRule("login", `{`+fields+`,"match":{"endpoint":"/login"}}`)
	s.putRule("signup", `{`+fields+`,"match":{"endpoint":"/signup"},"action":"shadow"}`)
	const login = `{"user":"<b>pat</b>","endpoint":"/login"}`
	s.expectStatuses(login, statusAllowed, statusRefused)
	s.expectStatuses(`{"user":"sam","endpoint":"/signup"}`, statusAllowed, statusAllowed)

	b := s.openAdminBrowser()
	b.openPage("/console/bans")
	b.waitForText("#bans", "would be banned")
	b.openPage("/console/bans?q=PAT")
	b.waitForText("#bans", "user=<b>pat</b>")
	b.navigateBy("#bans", "Lift")
	b.waitForText("main", "Lifted the ban under login")
	s.expectStatuses(login, statusAllowed)
	b.openPage("/console/audit?action=ban")
	b.waitForText("#audit", "user=<b>pat</b>")
}
