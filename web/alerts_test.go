package web

import (
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
)

func TestAlertSettings_RoundTripRedactsWebhook(t *testing.T) {
	var callCount atomic.Int64
	hook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { callCount.Add(1) }))
	defer hook.Close()
	s := newTestServer(t)
	admin := s.signInAs(model.RoleAdmin)
	expected, _ := s.GetAlertSettings(t.Context(), auth.Operator)
	expected.Webhook = hook.URL + "/hidden-part"
	expected.RulePercent = map[string]float64{"a": 80, "b": 0.5}
	expected.Shedding = false
	admin.expect(http.StatusSeeOther, "POST /console/alerts", formatAlertSettings(expected).Encode()+"&do=test")
	actual, _ := s.GetAlertSettings(t.Context(), auth.Operator)
	expected.Webhook = model.RedactWebhook(expected.Webhook)
	expected.Revision++
	expected.Warnings = actual.Warnings
	if !reflect.DeepEqual(actual, expected) || callCount.Load() != 1 || strings.Contains(admin.send("GET /console/alerts", "").body, "hidden-part") {
		t.Errorf("settings = %+v and webhook calls = %d, expected %+v, 1 call and no secret on the page", actual, callCount.Load(), expected)
	}
}

func TestAlerts_FiringAlertLinksToRule(t *testing.T) {
	testenv.SkipIfShort(t)
	s := newTestServer(t)
	s.putRules(searchRule)
	settings, _ := s.GetAlertSettings(t.Context(), auth.Operator)
	settings.MinChecks = 1
	settings.ForSeconds = 1
	if err := s.SetAlertSettings(t.Context(), auth.Operator, settings); err != nil {
		t.Fatal(err)
	}
	viewer := s.signInAs(model.RoleViewer)
	worker := s.startWorker()
	viewer.expect(http.StatusOK, "GET /console", "", "none is firing")
	testenv.WaitUntil(t, "the overview shows the alert", func() bool {
		_, err := worker.Check(t.Context(), limiter.Request{Tenant: "acme", Cost: 3})
		return err == nil && strings.Contains(viewer.send("GET /console", "").body, "1 firing")
	})
	viewer.expect(http.StatusOK, "GET /console/alerts", "", `href="/console/rules/search">Rule search`)
}

func TestAlertSettings_StaleFormShowsConflict(t *testing.T) {
	admin := newTestServer(t).signInAs(model.RoleAdmin)
	staleTab := admin.loadForm("/console/alerts", "Save").set("min_checks", "7")
	admin.loadForm("/console/alerts", "Save").set("quota_percent", "55").submit(http.StatusOK, "Saved")
	page := staleTab.submit(http.StatusPreconditionFailed, "− quota_percent: 55 + quota_percent: 90", "+ min_checks: 7")
	if actual := admin.loadForm("/console/alerts", "Save").values.Get("quota_percent"); actual != "55" {
		t.Errorf("quota_percent = %s, expected 55", actual)
	}
	admin.findForm(page, "Save mine in its place").submit(http.StatusOK, "Saved")
}

func TestAlertSettings_ReportsFailedTestAndUnknownRule(t *testing.T) {
	webhook := httptest.NewServer(http.NotFoundHandler())
	defer webhook.Close()
	admin := newTestServer(t).signInAs(model.RoleAdmin)
	form := admin.loadForm("/console/alerts", "Save and send a test").set("webhook", webhook.URL+"/a", "rule_percent", "serach=5")
	page := form.submit(http.StatusUnprocessableEntity, "Saved the settings", "The test message failed", "serach")
	admin.expectFieldError(page, "-webhook", "404")
	admin.findForm(page, "Save").set("webhook", "").submit(http.StatusOK, "Saved the settings")
}
