package e2e

import (
	"slices"
	"testing"
)

func TestFeed_ReconnectsAfterRestart(t *testing.T) {
	s := startStandalone(t)
	s.putRule("closed", `{"scope":"tenant","limit":0,"window":"1s"}`)
	b := s.openAdminBrowser()
	b.expectError("WebSocket connection to")
	s.expectStatuses(`{"tenant":"before"}`, statusRefused)
	b.waitForText("#tenants", "before")
	b.waitUntil(`window.samePage = true`)

	s.stopServer()
	b.waitForText("#stale", "This page is stale")
	s.startServer()
	s.expectStatuses(`{"tenant":"after"}`, statusRefused)
	b.waitForText("#tenants", "after")
	b.waitForText("#by-scope .legend", "tenant 2")
	b.waitUntil(`window.samePage && !document.querySelector("#stale").checkVisibility()`)
}

func TestFeed_PreservesFocusSelectionAndScroll(t *testing.T) {
	s := startStandalone(t)
	s.putRule("tenants", `{"scope":"tenant","limit":5,"window":"1s"}`)
	s.startTraffic(slices.Repeat([]string{`{"tenant":"acme"}`, `{"tenant":"globex"}`}, 200)...)
	b := s.openAdminBrowser()
	b.openPage("/console/decisions")
	b.waitForText("#tail", "A sample")
	b.waitUntil(`document.querySelectorAll("#tail tr").length > 60`)
	expectUpdates := func(expected bool, condition string) {
		t.Helper()
		before := b.getText("#tail")
		if expected {
			b.waitUntil(`document.querySelector("#tail").innerText !== %s`, before)
			return
		}
		b.waitForFeedMessages()
		if b.getText("#tail") != before {
			t.Errorf("rows changed %s, expected no change", condition)
		}
	}

	b.fillField("[name=tenant]", "acm")
	b.waitUntil(`(scrollTo(0, 500), scrollY === 500)`)
	expectUpdates(true, "while typing")
	b.waitUntil(`scrollY === 500 && document.activeElement.value === "acm" && document.activeElement.selectionStart === 3`)

	b.waitUntil(`(getSelection().selectAllChildren(document.querySelector("#tail tbody tr")), window.selected = String(getSelection()))`)
	expectUpdates(false, "under a selection")
	b.waitUntil(`String(getSelection()) === window.selected`)
	b.waitUntil(`(getSelection().empty(), document.querySelector("#tail a").focus(), true)`)
	expectUpdates(false, "under the focus")
	b.waitUntil(`(document.activeElement.blur(), true)`)
	b.hoverOver("#tail tbody tr:nth-child(5)")
	expectUpdates(false, "under the pointer")
	b.hoverOver(".brand")
	expectUpdates(true, "after release")

	b.activate("main", "Pause")
	expectUpdates(false, "while paused")
	b.activate("main", "Pause")
	expectUpdates(true, "once resumed")

	b.fillField("[name=tenant]", "acme\r")
	b.waitUntil(`location.search === "?tenant=acme" && !document.querySelector("#tail").innerText.includes("globex")`)
	b.navigateBy(".nav", "Overview")
	b.navigateBy(".segments", "Week")
	b.waitUntil(`location.search === "?range=week"`)
	b.hoverOver("#by-scope .plot")
	b.waitForText("#tip", "UTC")
}

func TestPause_SurvivesFilterAndBack(t *testing.T) {
	s := startStandalone(t)
	s.startTraffic(`{"tenant":"acme"}`, `{"tenant":"globex"}`)
	b := s.openAdminBrowser()
	b.openPage("/console/decisions")
	b.waitForText("#tail", "globex")
	b.activate("main", "Pause")
	b.fillField("[name=tenant]", "acme")
	b.navigateBy("main", "Filter")
	b.waitForText(".feed", "Paused")
	pausedRows := b.getText("#tail")
	b.waitForFeedMessages()

	b.navigateBy("#tail", "Explain")
	b.goBack("tenant=acme")
	b.waitForFeedMessages()
	b.waitForText(".feed", "Paused")
	if actual := b.getText("#tail"); actual != pausedRows {
		t.Errorf("rows after Back = %.200q, expected the paused rows %.200q", actual, pausedRows)
	}
	b.navigateBy("main", "Clear")
	b.waitForText(".feed", "Paused")
	b.activate("main", "Pause")
	b.waitUntil(`location.search === ""`)
}

func TestFeed_RulePagesFollowRuleChanges(t *testing.T) {
	s := startStandalone(t)
	b := s.openAdminBrowser()
	for _, page := range []string{"?range=month", "/overrides", "/history"} {
		s.putRule("search", `{"scope":"tenant","limit":5,"window":"1s"}`)
		b.openPage("/console/rules/search" + page)
		b.waitForText(".heading .badge", "enforced")
		s.putRule("search", `{"scope":"tenant","limit":5,"window":"1s","action":"off"}`)
		b.waitForText(".heading .badge", "off")
	}
}
