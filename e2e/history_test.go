package e2e

import (
	"slices"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
)

// dragMouse presses the left button at fromX and releases it at toX. Equal positions make a click.
func (b *browser) dragMouse(fromX, toX, y float64) {
	b.t.Helper()
	b.waitUntil(`window.isOldPage = true`)
	left := chromedp.ButtonType(input.MouseButtonLeft)
	b.runActions(chromedp.MouseEvent("mousePressed", fromX, y, left), chromedp.MouseEvent("mouseMoved", toX, y, left), chromedp.MouseEvent("mouseReleased", toX, y, left))
	b.waitUntil(`!window.isOldPage && document.readyState === "complete"`)
}

// findSpike returns the viewport position of the first point of a chart that has refusals.
func (b *browser) findSpike(chartSelector string) (x, y float64) {
	b.t.Helper()
	b.waitForText(chartSelector+" .legend", "tenant")
	_, y = b.findCenter(chartSelector + " .plot")
	return mustEvaluate[float64](b, `(chart => {
		const readings = chart.querySelector("[data-readings]").dataset.readings.split("|");
		const box = chart.querySelector(".plot").getBoundingClientRect();
		return box.left + 1 + (box.width - 2) * readings.findIndex(text => parseFloat(text) > 0) / (readings.length - 1);
	})(document.querySelector(%s))`, chartSelector), y
}

func TestHistory_FromPastSpikeToCorrectedLimit(t *testing.T) {
	const acme = `{"tenant":"acme/eu","user":"ann","key":"sk_live_0123456789abcdef","endpoint":"/v1/orders"}`
	t.Setenv("TZ", "Asia/Kolkata")
	s := startStandalone(t)
	s.putRule("plan", `{"scope":"tenant","limit":5,"window":"month","algorithm":"fixed_window"}`)
	s.expectStatuses(`{"tenant":"quiet"}`, statusAllowed)
	s.expectStatuses(acme, append(slices.Repeat([]int{statusAllowed}, 5), slices.Repeat([]int{statusRefused}, 15)...)...)
	s.waitForStats(21)
	s.stopServer()
	s.startServer()
	b := s.openAdminBrowser()

	b.navigateBy(".range-picker", "Day")
	x, y := b.findSpike("#by-scope")
	b.dragMouse(x-10, x+10, y)
	b.waitUntil(`/from=.*to=/.test(location.search) && !location.search.includes("range=")`)
	b.waitForText("#refused", "15 in this range")
	b.activate(".range-picker", "UTC")
	b.waitUntil(`(e => new Date(e.innerText).getTime() === Date.parse(e.dateTime) && new Date().getTimezoneOffset() === -330)(document.querySelector("#range-caption time"))`)
	b.activate(".range-picker", "Custom")
	b.navigateBy("#custom-range", "Show this range")
	b.waitForText("#refused", "15 in this range")

	x, y = b.findSpike("#by-scope")
	b.dragMouse(x, x, y)
	b.waitForText("h1", "Decisions")
	b.waitForText("#refusals", "acme/eu ann sk_…def plan limit 5 /v1/orders")
	b.navigateBy("#refusals", "acme/eu")
	b.waitForText("#balances", "0 of 5 / month")
	b.navigateBy("#balances", "plan")
	b.navigateBy(".tabs", "Demand")
	b.waitForText("#would-refuse", "15 requests from 1 of 2 subjects")
	b.navigateBy("#distribution", "Edit with this limit")
	b.waitForText("#prediction", "a limit of 24 would have refused: An estimated 0 requests")
	b.fillField("[name=limit]", "18")
	b.waitForText("#prediction", "2 requests from 1 of 2 subjects. acme/eu peaked at 20")
	b.fillField("[name=limit]", "24")
	b.navigateBy("aside", "Save")
	s.waitForRollout()
	s.expectStatuses(acme, statusAllowed)
}
