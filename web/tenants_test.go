package web

import (
	"net/http"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
)

func TestTenants_ImportListAndEdit(t *testing.T) {
	s := newTestServer(t)
	s.putRules(rule.Rule{ID: "yearly", Scope: rule.ScopeTenant, Limit: 10, Window: "366d", Tiers: map[string]rule.TierLimit{"pro": {Limit: 20}}})
	worker := s.startWorker()
	c := s.signInAs(model.RoleEditor)
	upload := func(file string) int {
		body := "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"t.csv\"\r\n\r\n" + file + "\r\n--b--\r\n"
		return c.send("POST /console/tenants/import", body, "Content-Type", "multipart/form-data; boundary=b").status
	}
	if status := upload("tenant,key\nacme,sk_1\n,sk_2\n"); status != http.StatusUnprocessableEntity {
		t.Errorf("status of an invalid import = %d, expected 422", status)
	}
	c.expect(200, "GET /console/tenants", "", "No tenant matches")
	if status := upload("tenant,tier,key,name\nacme,pro,sk_secret,web\nbeta,,,\n"); status != http.StatusSeeOther {
		t.Fatalf("status of an import = %d, expected 303", status)
	}
	testenv.WaitUntil(t, "the worker has the key", func() bool { return worker.Directory() != nil && worker.Directory().CountKeys() == 1 })
	s.sendChecks(worker, 17, limiter.Request{Key: "sk_secret"})
	c.expect(200, "GET /console/tenants?q=ACM", "", "85%", "17 of 20", "1 tenant")
	c.expect(200, "GET /console/tenants?used=80", "", "85%")
	c.expect(200, "GET /console/subject?tenant=acme", "", `value="pro"`, "web", "key_")

	// The form was loaded before the tier became pro.
	c.expect(303, "POST /console/tenants/save", "id=acme&tier=free&previous_tier=free&billing_anchor=2031-01-17&previous_billing_anchor=")
	tenant, err := s.GetTenant(t.Context(), auth.Operator, "acme")
	if err != nil || tenant.Tier != "pro" || tenant.BillingAnchor != "2031-01-17" {
		t.Errorf("tenant = %+v, %v; expected tier pro and the new anchor", tenant, err)
	}
	if page := c.expect(422, "POST /console/tenants/keys", "id=beta&key=sk_secret", "another tenant has this key"); strings.Contains(page.body, "sk_secret") {
		t.Error("the page contains the key, expected it to be omitted")
	}
}

func TestTenants_WarnOfTierInAnotherCase(t *testing.T) {
	s := newTestServer(t)
	s.putRules(rule.Rule{ID: "plan", Scope: rule.ScopeTenant, Limit: 10, Window: "1m", Tiers: map[string]rule.TierLimit{"pro": {Limit: 20}}})
	c := s.signInAs(model.RoleEditor)
	c.expect(303, "POST /console/tenants/save", "id=acme&tier=Pro")
	c.expect(200, "GET /console/subject?tenant=acme", "", "Saved acme.", "tiers are case-sensitive")
	upload := "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"t.csv\"\r\n\r\ntenant,tier\nbeta,PRO\n\r\n--b--\r\n"
	c.send("POST /console/tenants/import", upload, "Content-Type", "multipart/form-data; boundary=b")
	c.expect(200, "GET /console/tenants", "", "Imported tenants: 1 created", "tiers are case-sensitive")
}
