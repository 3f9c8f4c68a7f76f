package web

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

func TestUsage_TotalsChartAndTenantSearch(t *testing.T) {
	s := newTestServer(t)
	s.putRules(rule.Rule{ID: "paid", Scope: rule.ScopeTenant, Match: rule.Match{"tier": {"paid"}}, Limit: 100, Window: "1h"})
	worker := s.startWorker()
	s.sendChecks(worker, 1, limiter.Request{Tenant: "unmatched"})
	s.sendChecks(worker, 1, limiter.Request{Tenant: "Acme", Tier: "paid", Cost: 7})
	for i := range pageSize + 10 {
		s.sendChecks(worker, 1, limiter.Request{Tenant: fmt.Sprint("acme-", i), Tier: "paid", Cost: 2})
	}
	viewer := s.signInAs(model.RoleViewer)
	// Starting yesterday keeps the test valid across midnight.
	usageURL := "/console/usage?from=" + time.Now().UTC().AddDate(0, 0, -1).Format(time.DateOnly)
	viewer.waitForPage(usageURL+"&tenant=+ACME+", "Rule Cost paid 127")
	viewer.expectPage(usageURL+`&tenant="Acme"`, "Rule Cost paid 7 ")
	viewer.expectPage(usageURL+"&tenant=unmatched", "match no rule are admitted")
	for _, pageURL := range []string{usageURL, "/console/usage?from=0001-01-02&through=9999-01-01"} {
		viewer.expect(http.StatusOK, "GET "+pageURL, "", `data-series="paid"`)
	}

	download := viewer.loadForm("/console/usage", "Download CSV").set("from", "2020-01-01", "through", "2020-01-31")
	file := viewer.expect(http.StatusOK, "GET "+download.action+"?"+download.values.Encode(), "")
	if expected := "\uFEFFtenant,rule,region,cost\r\n"; file.body != expected {
		t.Errorf("CSV of the typed dates = %q, expected %q", file.body, expected)
	}
}

func TestUsageCSV_ContainsAdmittedCost(t *testing.T) {
	s := newTestServer(t)
	s.putRules(searchRule)
	if _, err := s.startWorker().Check(t.Context(), limiter.Request{Tenant: "acme", Cost: 2}); err != nil {
		t.Fatal(err)
	}
	viewer := s.signInAs(model.RoleViewer)
	testenv.WaitUntil(t, "the cost is in the file", func() bool {
		return strings.Contains(viewer.send("GET /console/usage.csv?tenant=acme", "").body, `"acme","search","default",2`)
	})
}
