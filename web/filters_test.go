package web

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

func TestExplain_ResolvesPastedMaskedKeyAndTrimsSpaces(t *testing.T) {
	testenv.SkipIfShort(t)
	const key = "sk_live_0123456789abcdef"
	s := newTestServer(t)
	s.putRules(rule.Rule{ID: "keys", Scope: rule.ScopeKey, Limit: 1, Window: "1d"}, searchRule)
	worker := s.startWorker()
	s.sendChecks(worker, 2, limiter.Request{Key: key})
	s.sendChecks(worker, 3, limiter.Request{Tenant: "acme"})
	editor := s.signInAs(model.RoleEditor)
	editor.waitForPage("/console/decisions?tenant=acme&outcome=refused", "429 limit")
	editor.waitForPage("/console/decisions?rule=keys", rule.MaskKey(key))

	filter := editor.loadForm("/console/decisions", "Filter")
	filter.set("key", " "+rule.MaskKey(key)+" ").submit(http.StatusOK, "429 limit")
	filter.set("tenant", "acme ").submit(http.StatusOK, "429 limit")
	explain := editor.loadForm("/console/explain", "Explain")
	explain.set("tenant", "acme\u00a0").submit(http.StatusOK, "refused now by search")
	explain.set("tenant", `"acme "`).submit(http.StatusOK, "allowed now")
	page := explain.set("key", rule.MaskKey(key)).submit(http.StatusOK, "refused now by keys")
	editor.findForm(page, "Reset the balance").submit(http.StatusOK, "allowed now")
	if allowed := s.sendChecks(worker, 2, limiter.Request{Key: key}); allowed != 1 {
		t.Errorf("allowed after the reset = %d, expected 1", allowed)
	}

	s.sendChecks(worker, 1, limiter.Request{Key: "sk_live_another_key_cdef", Tenant: "second"})
	editor.waitForPage("/console/decisions", "second")
	for _, unresolved := range []string{rule.MaskKey(key), "zz_…zzz", s.Fingerprint(key)[:10]} {
		editor.expectFieldError(explain.set("key", unresolved).submit(http.StatusOK), "-key", "does not identify exactly one")
	}
	page = editor.loadForm("/console/rules/keys/overrides", "Block").set("match", "key="+rule.MaskKey(key)).submit(http.StatusUnprocessableEntity)
	editor.expectFieldError(page, "override-match", "masked")
}

func TestRedirectToFilter_KeepsCredentialsOutOfURL(t *testing.T) {
	viewer := newTestServer(t).signInAs(model.RoleViewer)
	form := url.Values{"endpoint": {"/v1/a?api_key=secret"}, "attributes": {"model=large; authorization=secret"}}
	location := viewer.send("POST /console/explain", form.Encode()).header.Get("Location")
	if strings.Contains(location, "secret") || !strings.Contains(location, "large") {
		t.Errorf("Location = %q, expected the model and no secret", location)
	}
	explain := viewer.loadForm("/console/explain", "Explain")
	if page := explain.set("attributes", "token=secret==").submit(http.StatusOK); strings.Contains(page.body, "secret") {
		t.Errorf("page text = %q, expected a padded credential to be fingerprinted", page.mainText())
	}
	page := explain.set("attributes", "token=secret model=large").submit(http.StatusUnprocessableEntity)
	viewer.expectFieldError(page, "-attributes", "semicolon")
}

func TestParseFilterValue_InvertsFormatFilterValue(t *testing.T) {
	for _, value := range []string{"", "acme", "acme ", "\tacme", `"acme"`, `a"b`, "'a'"} {
		if actual := parseFilterValue(formatFilterValue(value)); actual != value {
			t.Errorf("round trip = %q, expected %q", actual, value)
		}
	}
}
