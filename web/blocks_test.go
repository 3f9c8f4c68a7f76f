package web

import (
	"net/http"
	"testing"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

func TestBlock_HoldsAgainstGrantsAndRuleWrites(t *testing.T) {
	s := newTestServer(t)
	fromFile := searchRule
	fromFile.Overrides = []rule.Override{{Match: rule.Match{"tier": {"pro"}}, Limit: 50}}
	s.putRules(fromFile)
	worker := s.startWorker()
	editor := s.signInAs(model.RoleEditor)
	expectOnlyKeyBlocked := func(step string) {
		t.Helper()
		s.waitForRollout(worker)
		for key, expected := range map[string]int{"sk_leaked": 0, "sk_other": 3} {
			if actual := s.sendChecks(worker, 3, limiter.Request{Key: key, Tenant: "acme", Tier: "pro"}); actual != expected {
				t.Errorf("%s: %s was allowed %d of 3 checks, expected %d", step, key, actual, expected)
			}
		}
	}

	editor.loadForm(searchOverridesURL, "Block").set("match", "key=sk_leaked").submit(http.StatusOK, "Blocked")
	expectOnlyKeyBlocked("after an earlier grant")

	editor.loadForm(searchOverridesURL, "Grant override").set("match", "tenant=acme").set("limit", "100").submit(http.StatusOK, "tenant=acme 100")
	expectOnlyKeyBlocked("after a later grant")

	s.putRules(fromFile)
	expectOnlyKeyBlocked("after an unchanged file")

	fromFile.Overrides[0].Limit = 60
	s.putRules(fromFile)
	expectOnlyKeyBlocked("after an edited file")
}
