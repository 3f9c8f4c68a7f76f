package web

import (
	"net/http"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/server/model"
)

func TestAudit_FiltersAndLinksToRevisions(t *testing.T) {
	s := newTestServer(t)
	s.putRules(searchRule)
	s.putRules(generateRules(2)...)
	admin := s.signInAs(model.RoleAdmin)
	admin.loadForm("/console/alerts", "Save").set("min_checks", "7").submit(http.StatusOK)
	for query, c := range map[string]struct{ expected, absent string }{
		"rule=search":        {"revision 1 search", "rule-00001"},
		"action=alerts":      {"min_checks: 50 → 7", "rules.change"},
		"action=rules":       {"revision 2 rule-00000 rule-00001", "session.open"},
		"actor=TOKEN:admin":  {"session.open", "rules.change"},
		"through=2020-01-01": {"No entry matches", "rules.change"},
		"from=soon":          {"expected a date", "rules.change"},
	} {
		if text := admin.getText("/console/audit?" + query); !strings.Contains(text, c.expected) || strings.Contains(text, c.absent) {
			t.Errorf("%s: page text = %q, expected %q and not %q", query, text, c.expected, c.absent)
		}
	}
	admin.expect(http.StatusOK, "GET /console/audit", "", `href="/console/history?before=2#revision-1"`)
	admin.expect(http.StatusOK, "GET /console/history?before=2", "", `id="revision-1"`)
}
