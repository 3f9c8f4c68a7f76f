package e2e

import "testing"

func TestEditor_PreviewsAndSavesResponse(t *testing.T) {
	s := startStandalone(t)
	s.putRule("monthly", `{"scope":"tenant","limit":100,"window":"30d","response":{"status":402}}`)
	b := s.openAdminBrowser()
	b.openPage("/console/rules/monthly/edit")
	b.waitForText("#response-preview", "402 Payment Required")
	b.fillField(`[name="response.body"]`, "{{limmit}}")
	b.waitForText("#preview", "{{limmit}} is unknown")
	const body = `{"error":"<b>quota</b>","limit":{{limit}},"retry_in":{{retry_after}}}`
	b.fillField(`[name="response.body"]`, body)
	b.fillField(`[name="response.headers.left"]`, "Link")
	b.fillField(`[name="response.headers.right"]`, "<https://example.com/upgrade>")
	b.waitForText("#response-preview", "Link: <https://example.com/upgrade>")
	b.waitForText("#response-preview", `{"error":"<b>quota</b>","limit":100,"retry_in":30}`)
	b.navigateBy("aside", "Save")
	if actual := s.getRule("monthly").Response; actual == nil || actual.Status != 402 || actual.Body != body || len(actual.Headers) != 1 {
		t.Errorf("stored response = %+v, expected status 402, one header and the body %s", actual, body)
	}
}
