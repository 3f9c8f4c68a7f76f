package e2e

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

func TestAlerts_ClearingWebhookOverridesFlag(t *testing.T) {
	var callCount atomic.Int64
	webhook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { callCount.Add(1) }))
	defer webhook.Close()
	b := startStandalone(t, "--data", t.TempDir(), "--webhook", webhook.URL+"/secret").openAdminBrowser()
	b.expectError("status of 422")
	b.openPage("/console/alerts")
	b.navigateBy("#settings", "Save and send a test")
	b.waitForText("#notice", "accepted a test message")
	b.fillField("[name=webhook]", "")
	b.navigateBy("#settings", "Save and send a test")
	b.waitForText(".field:has([name=webhook]) .problem", "is not set")
	if callCount.Load() != 1 {
		t.Errorf("webhook calls = %d, expected only the one before it was cleared", callCount.Load())
	}
}
