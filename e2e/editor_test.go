package e2e

import (
	"net/http"
	"strings"
	"testing"
)

func TestEditor_KeepsInputAndDetectsConflict(t *testing.T) {
	s := startStandalone(t)
	s.putRule("search", `{"scope":"tenant","limit":100,"window":"1m"}`)
	b := s.openAdminBrowser()
	b.expectError("status of 422")
	b.expectError("status of 412")
	b.openPage("/console/rules/search/edit")
	b.fillField("[name=description]", "Mine")
	b.fillField("[name=window]", "1M")
	b.fillField(`[name="match.left"]`, "key")
	b.fillField(`[name="match.right"]`, "sk_live_secret")
	b.activate("fieldset[name=match]", "+ Add a row")
	b.pressKeys("ip\tnot-an-address")
	b.navigateBy("aside", "Save")
	b.waitForText(".field:has([name=window]) .problem", "minutes or months")
	b.waitForText("fieldset[name=match] .problem", "not-an-address")
	if actual := b.getFieldValue("[name=window]") + " " + b.getFieldValue(`[name="match.right"]`); !strings.HasPrefix(actual, "1M fp:") {
		t.Errorf("the fields hold %q, expected what was typed, with the key hidden", actual)
	}

	b.fillField("[name=window]", "1m")
	b.fillField(`[name="match.right"][aria-invalid=true]`, "10.0.0.0/8")
	b.navigateBy(".segments", "YAML")
	text := b.getFieldValue("[name=yaml]")
	b.fillField("[name=yaml]", "id: search\rscope: tenant\rlimmit: 5")
	b.waitForText("#preview", "limmit")
	b.waitUntil(`document.querySelector("[name=yaml]").value = %s`, strings.Replace(text, "limit: 100", "limit: 250", 1))
	b.navigateBy(".segments", "Form")

	s.putRule("search", `{"scope":"tenant","limit":7,"window":"1m"}`)
	b.navigateBy("aside", "Save")
	b.waitForText("#conflict ins", "limit: 7")
	b.navigateBy("aside", "Save")
	if actual := s.getRule("search").Limit; actual != 7 || b.getFieldValue("[name=limit]") != "250" {
		t.Fatalf("the stored limit is %d and the field contains %s, expected 7 and 250", actual, b.getFieldValue("[name=limit]"))
	}
	b.navigateBy("#conflict", "Save mine in its place")
	if actual := s.getRule("search"); actual.Limit != 250 || actual.Description != "Mine" || len(actual.Match) != 2 {
		t.Errorf("stored rule = %+v, expected limit 250, description Mine and 2 match conditions", actual)
	}
	s.expectStatuses(`{"tenant":"a","key":"sk_live_secret","ip":"10.1.2.3","cost":251}`, statusRefused)
}

func TestEditor_RestoresUnsavedInput(t *testing.T) {
	const description = "First line\nSecond line"
	s := startStandalone(t)
	s.putRule("capacity", `{"scope":"global","purpose":"capacity","limit":100,"window":"1s","priorities":[{"match":{"tier":"paid"},"priority":"high"}]}`)
	token := decodeJSON[struct{ ID, Token string }](t, s.callAPI(http.MethodPost, "/tokens", `{"name":"editor","role":"editor"}`))
	b := newBrowser(t, s.url)
	b.signIn(token.Token)
	b.openPage("/console/rules/capacity/edit")
	b.fillField("[name=description]", strings.ReplaceAll(description, "\n", "\r"))
	b.activate("fieldset[name=priorities]", "Remove this row")
	b.activate("fieldset[name=except]", "+ Add a row")
	b.pressKeys("tier=internal")

	b.navigateBy(".nav", "Workers")
	b.openPage("/console/rules/capacity/edit")
	b.waitForText("#restored", "restored")
	b.fillField("[name=limit]", "250")

	s.callAPI(http.MethodDelete, "/tokens/"+token.ID, "")
	b.waitForText("main", "Sign in with token")
	b.fillField("[name=token]", adminToken+"\r")
	b.waitForText("#restored", "restored")
	b.navigateBy("aside", "Save")
	actual := s.getRule("capacity")
	if actual.Description != description || actual.Limit != 250 || len(actual.Priorities) != 0 || len(actual.Except) != 1 {
		t.Errorf("stored rule = %+v, expected two description lines, limit 250, no priorities and one exception", actual)
	}

	b.navigateBy(".heading", "Edit")
	b.waitUntil(`document.querySelector("#restored").hidden`)
	b.fillField("[name=limit]", "1")
	b.navigateBy("aside", "Cancel")
	b.navigateBy(".heading", "Edit")
	if limit := b.getFieldValue("[name=limit]"); limit != "250" {
		t.Errorf("limit after Cancel = %s, expected 250", limit)
	}
}
