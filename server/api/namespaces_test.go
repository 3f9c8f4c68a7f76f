package api_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/server/servertest"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

// teamFixture has the rules global, search-a and ads-a in revision 1, and an editor for each of the two namespaces.
type teamFixture struct {
	*servertest.Server
	admin, search, ads servertest.Client
	searchToken        string
}

func formatTeamRule(id, namespace string, limit int) string {
	return fmt.Sprintf(`{"id":%q,"namespace":%q,"scope":"tenant","limit":%d,"window":"1d"}`, id, namespace, limit)
}

func formatTeamRules(rules ...string) string { return `{"rules":[` + strings.Join(rules, ",") + `]}` }

func forEachTeamFixture(t *testing.T, test func(*testing.T, teamFixture)) {
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		f := teamFixture{Server: servertest.StartOn(t, open(), nil)}
		f.searchToken = f.IssueToken(t, "first team", model.RoleEditor, "search").Secret
		f.admin = f.NewClient(t, servertest.AdminToken)
		f.search = f.NewClient(t, f.searchToken)
		f.ads = f.NewClient(t, f.IssueToken(t, "second team", model.RoleEditor, "ads").Secret)
		f.admin.Expect(200, "PUT /rules", formatTeamRules(formatTeamRule("global", "", 100), formatTeamRule("search-a", "search", 1), formatTeamRule("ads-a", "ads", 1)))
		test(t, f)
	})
}

func (f teamFixture) expectRuleIDs(t *testing.T, expected ...string) {
	t.Helper()
	var actual []string
	for _, r := range servertest.Decode[model.RuleSet](f.admin.Expect(200, "GET /rules", "")).Rules {
		actual = append(actual, r.ID)
	}
	if !slices.Equal(actual, expected) {
		t.Errorf("rule ids = %q, expected %q", actual, expected)
	}
}

func TestNamespaces_RejectWritesOutside(t *testing.T) {
	forEachTeamFixture(t, func(t *testing.T, f teamFixture) {
		const override = `{"match":{"tenant":"acme"},"limit":5}`
		overrideID := servertest.Decode[model.NamedOverride](f.ads.Expect(200, "POST /rules/ads-a/overrides", override)).ID
		f.ads.Expect(200, "PUT /rules/ads-a/trial", formatTeamRule("ads-a", "ads", 2))
		f.ads.Expect(201, "PUT /rules/ads-deleted", formatTeamRule("ads-deleted", "ads", 2))
		f.ads.Expect(204, "DELETE /rules/ads-deleted", "")
		before := f.admin.Expect(200, "GET /rules", "").Body
		for _, test := range []struct {
			status      int
			route, body string
		}{
			{403, "PUT /rules/new", formatTeamRule("new", "", 1)},
			{403, "PUT /rules/new", formatTeamRule("new", "ads", 1)},
			{403, "PUT /rules/new?namespace=ads", formatTeamRule("new", "", 1)},
			{403, "PUT /rules/new?namespace=-", formatTeamRule("new", "", 1)},
			{422, "PUT /rules?namespace=", formatTeamRules()},
			{403, "PUT /rules/search-a", formatTeamRule("search-a", "", 1)},
			{403, "PUT /rules/ads-a", formatTeamRule("ads-a", "search", 1)},
			{403, "PUT /rules/global", formatTeamRule("global", "search", 1)},
			{403, "PUT /rules/ads-deleted", formatTeamRule("ads-deleted", "search", 1)},
			{403, "PUT /rules/global.draft", formatTeamRule("global.draft", "search", 1)},
			{403, "PUT /rules/new", `{"namespace":"search","scope":"global","limit":1,"window":"1m","replaces":"global"}`},
			{403, "PUT /rules/new", `{"namespace":"search","scope":"global","limit":1,"window":"1m","replaces":"ads-a"}`},
			{403, "PATCH /rules", formatTeamRules(formatTeamRule("ads-a", "ads", 9))},
			{403, "PATCH /rules?dry_run=true", formatTeamRules(formatTeamRule("ads-a", "search", 9))},
			{404, "PATCH /rules", `{"delete":["ads-a"]}`},
			{404, "DELETE /rules/global", ""},
			{404, "POST /rules/ads-a/overrides", override},
			{404, "PATCH /rules/ads-a/overrides/" + overrideID, `{"limit":0}`},
			{404, "DELETE /rules/ads-a/overrides/" + overrideID, ""},
			{403, "PUT /rules/ads-a/trial", formatTeamRule("ads-a", "search", 9)},
			{403, "PUT /rules/search-a/trial", formatTeamRule("search-a", "ads", 9)},
			{404, "POST /rules/ads-a/trial/enforce", ""},
			{404, "DELETE /rules/ads-a/trial", ""},
			{404, "POST /revisions/1/rollback?rule=ads-a", ""},
			{404, "POST /rules/ads-deleted/restore", ""},
			{404, "POST /counters/reset", `{"rule":"global","request":{"tenant":"acme"}}`},
			{404, "GET /rules/ads-a", ""},
			{404, "GET /rules/ads-a/overrides", ""},
			{404, "GET /rules/ads-a/trial", ""},
			{404, "GET /rules/ads-a/demand", ""},
			{404, "GET /revisions/2", ""},
		} {
			f.search.Expect(test.status, test.route, test.body)
		}
		f.admin.Expect(422, "PUT /rules/new", `{"namespace":"search","scope":"global","limit":1,"window":"1m","replaces":"global"}`)
		if after := f.admin.Expect(200, "GET /rules", "").Body; after != before {
			t.Errorf("rules = %s, expected %s", after, before)
		}
	})
}

func TestNamespaces_PruneRollbackAndHistoryStayInside(t *testing.T) {
	forEachTeamFixture(t, func(t *testing.T, f teamFixture) {
		f.ads.Expect(201, "PUT /rules/ads-b", formatTeamRule("ads-b", "ads", 1))
		f.search.Expect(200, "PUT /rules?namespace=search", formatTeamRules(formatTeamRule("search-b", "", 1)))
		f.expectRuleIDs(t, "ads-a", "ads-b", "global", "search-b")
		f.search.Expect(200, "POST /revisions/1/rollback", "")
		f.expectRuleIDs(t, "ads-a", "ads-b", "global", "search-a")
		f.search.Expect(200, "POST /rules/search-b/restore", "")
		f.search.Expect(200, "PUT /rules/search-b/trial?namespace=search", formatTeamRule("search-b", "", 2))
		f.search.Expect(200, "POST /rules/search-b/trial/enforce", "")
		for _, path := range []string{"rules", "revisions", "revisions/1"} {
			f.search.Expect(200, "GET /"+path, "").ExpectContains("search-a").ExpectAbsent("ads", "global", "second team")
		}
		f.search.Expect(200, "GET /revisions?rule=ads-a", "").ExpectContains(`"revisions":[]`)
		f.search.Expect(200, "PUT /rules", formatTeamRules())
		f.expectRuleIDs(t, "ads-a", "ads-b", "global")
		f.admin.Expect(200, "PUT /rules?namespace=-", formatTeamRules())
		f.expectRuleIDs(t, "ads-a", "ads-b")
		f.admin.Expect(200, "PUT /rules?namespace=ads", formatTeamRules(formatTeamRule("ads-a", "", 1)))
		f.expectRuleIDs(t, "ads-a")
	})
}

func TestNamespaces_TrafficStaysInside(t *testing.T) {
	forEachTeamFixture(t, func(t *testing.T, f teamFixture) {
		worker := f.ConnectWorker(t, servertest.WorkerToken)
		waitForLatestRevision(f.admin, worker)
		options := &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + f.searchToken}}}
		stream, _, err := websocket.Dial(t.Context(), f.URL+"/decisions/stream", options)
		testenv.RequireNoError(t, err)
		defer func() { _ = stream.CloseNow() }()
		for _, namespace := range []string{"ads", "ads", "ads", "search", "search"} {
			sendCheck(t, worker, limiter.Request{Namespace: namespace, Tenant: namespace + "-customer"})
		}

		var refusedCount, decisionCount int64
		testenv.WaitUntil(t, "the stream has the namespace's checks", func() bool {
			var frame model.Frame
			testenv.RequireNoError(t, wsjson.Read(t.Context(), stream, &frame))
			if text := fmt.Sprint(frame); strings.Contains(text, "ads") {
				t.Fatalf("frame = %s, expected nothing from ads", text)
			}
			refusedCount += frame.Refused
			decisionCount += int64(len(frame.Decisions))
			return refusedCount == 1 && decisionCount > 0
		})
		for _, path := range []string{"stats", "usage", "usage?format=csv", "refusals"} {
			testenv.WaitUntil(t, path+" has both namespaces' traffic", func() bool {
				body := f.admin.Expect(200, "GET /"+path, "").Body
				return strings.Contains(body, "search-a") && strings.Contains(body, "ads-a")
			})
			f.search.Expect(200, "GET /"+path, "").ExpectContains("search-a").ExpectAbsent("ads", "global")
		}
		expected := model.Counts{Allowed: 1, Refused: 1}
		if actual := servertest.Decode[model.Stats](f.search.Expect(200, "GET /stats", "")).Counts; actual != expected {
			t.Errorf("counts = %+v, expected %+v", actual, expected)
		}

		const subject = `{"tenant":"search-customer"}`
		f.search.Expect(200, "POST /explain", subject).ExpectContains(`"allowed":false`).ExpectAbsent("ads")
		f.search.Expect(403, "POST /explain", `{"namespace":"ads"}`)
		f.search.Expect(200, "POST /counters/reset", `{"rule":"search-a","request":`+subject+`}`)
		f.search.Expect(200, "POST /explain", subject).ExpectContains(`"allowed":true`)
		f.search.Expect(204, "DELETE /rules/search-a", "")
		f.search.Expect(200, "GET /usage", "").ExpectContains("search-a")
	})
}

func TestNamespaces_BansStayInside(t *testing.T) {
	forEachTeamFixture(t, func(t *testing.T, f teamFixture) {
		f.ads.Expect(200, "PUT /rules/ads-a?namespace=ads", `{"scope":"tenant","limit":1,"window":"1d","ban":{"durations":["1h"]}}`)
		worker := f.ConnectWorker(t, servertest.WorkerToken)
		waitForLatestRevision(f.admin, worker)
		for range 2 {
			sendCheck(t, worker, limiter.Request{Namespace: "ads", Tenant: "acme"})
		}
		bans := servertest.Decode[model.BanPage](f.ads.Expect(200, "GET /bans", "")).Bans
		if len(bans) != 1 {
			t.Fatalf("bans = %+v, expected one", bans)
		}
		f.search.Expect(200, "GET /bans", "").ExpectContains(`"bans":[]`)
		f.search.Expect(404, "DELETE /bans/"+bans[0].ID, "")
		f.ads.Expect(200, "DELETE /bans/"+bans[0].ID, "")
	})
}

func TestNamespaces_AdminManagesOnlyOwnTokens(t *testing.T) {
	forEachTeamFixture(t, func(t *testing.T, f teamFixture) {
		lead := f.NewClient(t, f.IssueToken(t, "lead", model.RoleAdmin, "search").Secret)
		lead.Expect(201, "POST /tokens", `{"name":"ci","role":"editor","namespaces":["search"]}`).ExpectContains(`"namespaces":["search"]`)
		lead.Expect(403, "POST /tokens", `{"name":"wide","role":"viewer"}`)
		lead.Expect(403, "POST /tokens", `{"name":"wide","role":"viewer","namespaces":["search","ads"]}`)
		lead.Expect(422, "POST /tokens", `{"name":"wide","role":"worker","namespaces":["search"]}`)
		lead.Expect(422, "POST /tokens", `{"name":"wide","role":"viewer","namespaces":[""]}`)
		lead.Expect(200, "GET /tokens", "").ExpectContains("first team").ExpectAbsent("second team", "WEIR_")
		for _, token := range servertest.Decode[model.TokenList](f.admin.Expect(200, "GET /tokens", "")).Tokens {
			if !slices.Contains(token.Namespaces, "search") {
				lead.Expect(404, "DELETE /tokens/"+token.ID, "")
			}
			if token.Name == "WEIR_ADMIN_TOKEN" {
				f.admin.Expect(409, "DELETE /tokens/"+token.ID, "") // a namespaced admin does not replace the last one
			}
		}
	})
}

func TestUpdateUser_NamespacesApplyToOpenSessions(t *testing.T) {
	forEachTeamFixture(t, func(t *testing.T, f teamFixture) {
		f.admin.Expect(201, "POST /users", `{"name":"ann","role":"editor","password":"correct horse","namespaces":["search"]}`)
		session, err := f.Auth.SignIn(t.Context(), auth.SignInAttempt{Name: "ann", Secret: "correct horse"})
		testenv.RequireNoError(t, err)
		for _, step := range []struct{ change, expected string }{
			{`{"role":"viewer"}`, "search"},
			{`{"namespaces":["search","ads"]}`, "ads, search"},
			{`{"namespaces":[]}`, ""},
		} {
			f.admin.Expect(200, "PATCH /users/ann", step.change)
			principal, err := f.Auth.AuthenticateSession(t.Context(), session.Secret, "")
			if actual := principal.Namespaces.String(); err != nil || actual != step.expected {
				t.Errorf("after %s: namespaces = %q (%v), expected %q", step.change, actual, err, step.expected)
			}
		}
	})
}

func TestNamespaces_UnrestrictedPruneKeepsUnnamedNamespaces(t *testing.T) {
	forEachTeamFixture(t, func(t *testing.T, f teamFixture) {
		f.admin.Expect(200, "PUT /rules", formatTeamRules(formatTeamRule("platform", "", 1)))
		f.expectRuleIDs(t, "ads-a", "platform", "search-a")
		f.admin.Expect(200, "PUT /rules", formatTeamRules(formatTeamRule("platform", "", 1), formatTeamRule("search-b", "search", 1)))
		f.expectRuleIDs(t, "ads-a", "platform", "search-b")
		f.admin.Expect(200, "PUT /rules?namespace=ads", formatTeamRules())
		f.expectRuleIDs(t, "platform", "search-b")
	})
}

func TestNamespaces_NewCredentialRejectsEmptyList(t *testing.T) {
	admin := servertest.Start(t).NewClient(t, servertest.AdminToken)
	admin.Expect(422, "POST /tokens", `{"name":"ci","role":"editor","namespaces":[]}`)
	admin.Expect(422, "POST /users", `{"name":"ci","role":"editor","password":"a long enough password","namespaces":[]}`)
	admin.Expect(201, "POST /users", `{"name":"ci","role":"editor","password":"a long enough password"}`)
}
