package web

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

func TestFind_OpensThePageOfEachKindOfSubject(t *testing.T) {
	const key = "sk_live_0123456789abcdef"
	s := newTestServer(t)
	limited := searchRule
	limited.Overrides = []rule.Override{{Match: rule.Match{rule.AttrTenant: {"../Acme <b>"}}, Limit: 1, Reason: "unpaid invoice"}}
	s.putRules(limited)
	s.sendChecks(s.startWorker(), 4, limiter.Request{Tenant: "../Acme <b>", User: "ann", Key: key, IP: "2001:db8::7", Endpoint: "/v1/a"})
	viewer := s.signInAs(model.RoleViewer)
	testenv.WaitUntil(t, "the refusals and the usage are stored", func() bool {
		page := viewer.send("GET "+buildSubjectURL(rule.AttrTenant, "../Acme <b>"), "").body
		return strings.Contains(page, "Refused <b>3</b>") && strings.Contains(page, "Admitted cost")
	})
	for text, texts := range map[string][]string{
		"acme":        {"<h1>../Acme &lt;b&gt;</h1>", "unpaid invoice", "Admitted cost"},
		"ann":         {"<h1>ann</h1>"},
		key:           {"<h1>sk_…def</h1>"},
		"2001:db8::9": {"<h1>2001:db8::/64</h1>"},
	} {
		location := viewer.expect(http.StatusSeeOther, "POST /console/find", "q="+url.QueryEscape(text)).header.Get("Location")
		page := viewer.expect(http.StatusOK, "GET "+location, "", append(texts, "Refused <b>3</b>", "limit 1<", ">refuses<")...)
		if strings.Contains(location+page.body, key) {
			t.Errorf("the page for %q contains the key, expected only its fingerprint", text)
		}
	}
	if page := viewer.expect(http.StatusOK, "POST /console/find", "q=sk_unknown_key", "No caller with that name"); strings.Contains(page.body, "sk_unknown") {
		t.Error("the page repeats the search text, expected it to be omitted")
	}
}

func TestTimeRange_InvalidRangeNamesItsCause(t *testing.T) {
	s := newTestServer(t)
	s.putRules(searchRule)
	viewer := s.signInAs(model.RoleViewer)
	for _, page := range []string{"?", "/rules/search?", "/decisions?", "/subject?tenant=acme&"} {
		viewer.expect(http.StatusUnprocessableEntity, "GET /console"+page+"from=yesterday", "", "expected a time such as")
		viewer.expect(http.StatusUnprocessableEntity, "GET /console"+page+"from=2030-01-02&to=2030-01-01", "", "later than its start")
		viewer.expect(http.StatusOK, "GET /console"+page+"from="+time.Now().AddDate(0, -6, 0).Format(time.DateOnly), "", "This list is incomplete")
	}
}

func TestMeasure_CreatesOneShadowRuleAndFlagsItAsLoose(t *testing.T) {
	s := newTestServer(t)
	s.putRules(searchRule)
	worker := s.startWorker()
	request := limiter.Request{IP: "192.0.2.1", Endpoint: "/v1/Export"}
	s.sendChecks(worker, 1, request)
	editor := s.signInAs(model.RoleEditor)
	testenv.WaitUntil(t, "Decisions offers to measure", func() bool { return strings.Contains(editor.send("GET /console/decisions", "").body, ">Measure<") })
	for range 2 {
		if actual := editor.expect(http.StatusSeeOther, "POST "+buildMeasureURL(request), "").header.Get("Location"); actual != buildDemandURL("measure-v1-export") {
			t.Fatalf("Location = %q, expected the demand of measure-v1-export", actual)
		}
	}
	s.waitForRollout(worker)
	s.sendChecks(worker, 5, request)
	testenv.WaitUntil(t, "the demand is shown", func() bool {
		return strings.Contains(editor.send("GET "+buildDemandURL("measure-v1-export"), "").body, "far too loose")
	})
	if actual := s.getRule("measure-v1-export"); actual.Action != rule.Shadow || actual.Scope != rule.ScopeIP {
		t.Errorf("rule = %+v, expected a shadow rule per address", actual)
	}
}
