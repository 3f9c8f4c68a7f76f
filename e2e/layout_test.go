package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

var screenshotDirectory = flag.String("screenshots", "", "save a screenshot of every console page in this directory")

// Names of the length of a UUID, which is common for tenants, users and generated rules.
const (
	longRule     = "plan-3f2504e0-4f89-41d3-9a0c-0305e82c3301"
	longOffRule  = "legacy-6fa459ea-ee8a-4ca4-894e-db77e160355e"
	longCapacity = "capacity-16fd2706-8baf-433b-82eb-8c7fada847da"
	longTenant   = "886313e1-3b8a-4372-9b90-0c9aee199e5d"
	longUser     = "9c858901-8a57-4791-81fe-4c455b099bc9"
)

// startWithLongNames runs a system in which every list has entries with long names.
func startWithLongNames(t *testing.T) *system {
	s := startStandalone(t)
	s.callAPI(http.MethodPatch, "/alerts/settings", `{"refused_percent":5,"min_checks":1,"for_seconds":1,"quota_percent":90}`)
	s.putRule(longRule, `{"description":"Requests on the free plan","scope":"tenant","limit":5,"window":"1s","match":{"endpoint":"/v1/**"},
		"overrides":[{"match":{"user":"`+longTenant+`"},"limit":0,"reason":"Abuse report `+longUser+`"},
		{"match":{"user":"`+longTenant+`","tier":"paid"},"limit":50,"expires":"2100-01-01T00:00:00Z"}]}`)
	s.putRule(longRule+".draft", `{"scope":"tenant","limit":2,"window":"1s","action":"shadow"}`)
	s.putRule(longOffRule, `{"scope":"ip","limit":1000000,"window":"1d","action":"off"}`)
	s.putRule(longCapacity, `{"scope":"global","purpose":"capacity","limit":30,"window":"1s","share":{"by":"tenant"}}`)
	s.putRule("login-"+longUser, `{"scope":"user","action":"shadow","limit":1,"window":"1m","count":{"status":401},"ban":{"durations":"1h"}}`)
	s.putRule("deleted-"+longUser, `{"scope":"ip","limit":1,"window":"1d"}`)
	s.callAPI(http.MethodDelete, "/rules/deleted-"+longUser, "")
	s.callAPI(http.MethodPost, "/users", `{"name":"`+longUser+`","role":"editor","password":"a long password"}`)
	s.callAPI(http.MethodPost, "/tokens", `{"name":"`+longTenant+`","role":"worker"}`)
	s.callAPI(http.MethodPut, "/tenants/"+longTenant, `{"tier":"`+longUser+`","billing_anchor":"2031-01-17","attributes":{"segment":"`+longUser+`"}}`)
	s.callAPI(http.MethodPost, "/keys", `{"key":"sk_layout","tenant":"`+longTenant+`","name":"`+longUser+`","user":"`+longUser+`"}`)
	const caller = `"user":"` + longUser + `","key":"sk_live_` + longUser + `","ip":"2001:db8:85a3:8d3:1319:8a2e:370:7348","method":"POST"`
	s.startTraffic(
		`{"tenant":"`+longTenant+`","endpoint":"/v1/orders/`+longUser+`",`+caller+`}`,
		`{"tenant":"`+longTenant+`","endpoint":"/export","priority":"low"}`,
		`{"tenant":"`+longUser+`","endpoint":"/export",`+caller+`}`,
	)
	return s
}

// consolePages maps a name to the path of every console page.
var consolePages = map[string]string{
	"overview": "", "overview-hour": "?range=hour", "welcome": "/welcome", "rules": "/rules",
	"rule": "/rules/" + longRule, "rule-capacity": "/rules/" + longCapacity, "trial": "/rules/" + longRule + ".draft",
	"overrides": "/rules/" + longRule + "/overrides", "rule-history": "/rules/" + longRule + "/history",
	"editor": "/rules/" + longRule + "/edit", "new-rule": "/new-rule?template=capacity",
	"decisions": "/decisions", "explain": "/explain?endpoint=/v1/a&tenant=" + longTenant, "workers": "/workers", "bans": "/bans",
	"login-template": "/new-rule?template=login",
	"usage":          "/usage", "usage-hour": "/usage?by=hour", "alerts": "/alerts", "history": "/history", "rollback": "/rollback?to=1",
	"subject": "/subject?tenant=" + longTenant, "tenants": "/tenants", "find": "/find", "demand": "/rules/" + longRule + "/demand",
	"refusals": "/decisions?range=day", "rule-fixed-range": "/rules/" + longRule + "?from=" + time.Now().UTC().Format(time.DateOnly),
	"users": "/users", "tokens": "/tokens", "audit": "/audit", "account": "/account", "sign-in": "/sign-in",
}

// expectUnclipped fails the test unless an element that matches selector displays all of text.
func (b *browser) expectUnclipped(selector, text string) {
	b.t.Helper()
	const isUnclipped = `[...document.querySelectorAll(%s)].some(e => {
		const cell = e.closest("td");
		return e.checkVisibility() && e.innerText.includes(%s) && cell.scrollWidth <= cell.clientWidth;
	})`
	b.waitForText(selector, text)
	if !mustEvaluate[bool](b, isUnclipped, selector, text) {
		b.t.Errorf("%s clips %q at %d px, expected all of it to be visible", selector, text, mustEvaluate[int](b, "innerWidth"))
	}
}

func (b *browser) saveScreenshot(fileName string) {
	b.t.Helper()
	image, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	if err == nil {
		err = os.WriteFile(filepath.Join(*screenshotDirectory, fileName), image, 0o600)
	}
	if err != nil {
		b.t.Fatal(err)
	}
}

func TestLayout_LongNamesFitEveryViewport(t *testing.T) {
	b := startWithLongNames(t).openAdminBrowser()
	b.waitForText("#firing strong", "firing")
	backgrounds := map[string]bool{}
	for _, width := range []int64{390, 1280, 1440} {
		b.runActions(chromedp.EmulateViewport(width, 900))
		b.openPage("/console")
		b.activate(".account", "Switch between light and dark")
		backgrounds[mustEvaluate[string](b, `getComputedStyle(document.body).backgroundColor`)] = true
		b.waitForText("#tenants small", "by plan-3f2504e0")
		b.openPage("/console/rules")
		b.expectUnclipped("#rules .badge", "off")
		b.openPage("/console/decisions")
		b.expectUnclipped("#tail td", longTenant)
		b.expectUnclipped("#tail td", longRule)
		b.expectUnclipped("#tail td:first-child", ":")

		for name, page := range consolePages {
			b.openPage("/console" + page)
			const overflow = `Math.max(...[...document.querySelectorAll("html, .scroll")].map(e => e.scrollWidth - e.clientWidth))`
			if actual := mustEvaluate[int](b, overflow); actual > 0 {
				t.Errorf("%s at %d px: horizontal overflow = %d px, expected 0", name, width, actual)
			}
			const unlabeled = `[...document.querySelectorAll("input:not([type=hidden]), select, textarea, a, button:not([aria-hidden])")]
				.filter(e => !(e.ariaLabel || e.labels?.length || e.matches("a, button") && e.textContent.trim())).map(e => e.outerHTML)`
			if controls := mustEvaluate[[]string](b, unlabeled); len(controls) > 0 {
				t.Errorf("%s: controls without an accessible name = %v, expected none", name, controls)
			}
			if *screenshotDirectory != "" {
				b.saveScreenshot(fmt.Sprintf("%d-%s.png", width, name))
			}
		}
	}
	if len(backgrounds) != 2 {
		t.Errorf("backgrounds = %v, expected a light and a dark one", backgrounds)
	}
}
