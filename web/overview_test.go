package web

import (
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

func TestOverview_TopListCreditsEachRule(t *testing.T) {
	testenv.SkipIfShort(t)
	s := newTestServer(t)
	for _, id := range []string{"frequent", "rare"} {
		s.putRules(rule.Rule{ID: id, Scope: rule.ScopeTenant, Match: rule.Match{"tier": {id}}, Window: "1m"})
	}
	worker := s.startWorker()
	viewer := s.signInAs(model.RoleViewer)
	s.sendChecks(worker, 13, limiter.Request{Tenant: "acme", Tier: "frequent"})
	viewer.waitForPage(basePath, "acme by frequent 13")
	s.sendChecks(worker, 1, limiter.Request{Tenant: "acme", Tier: "rare"})
	viewer.waitForPage(basePath, "acme 13 by frequent 1 by rare 14")
	viewer.waitForPage(basePath+"?range=hour", "peak second")
	viewer.expectPage(basePath+"?range=hour", "means over 1 min")
}
