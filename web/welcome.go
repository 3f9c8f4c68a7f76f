package web

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

// defaultCheckURL is where a worker with default flags listens.
const defaultCheckURL = "http://127.0.0.1:8081"

// sampleCommand always sends the check token, because a worker that has none ignores the header.
const sampleCommand = `for i in 1 2 3 4; do
  curl -i %s \
    -H "Authorization: Bearer $WEIR_CHECK_TOKEN" \
    -d '{"tenant":"acme","endpoint":"/hello-weir"}'
done`

// sampleRule matches only the request that the welcome page suggests, so it cannot affect production traffic.
var sampleRule = rule.Rule{
	ID:          "hello-weir",
	Description: "A first rule, to see a 429",
	Scope:       rule.ScopeTenant,
	Match:       rule.Match{rule.AttrEndpoint: {"/hello-weir"}},
	Limit:       3,
	Window:      "1m",
}

// onboarding is the progress through the steps of the welcome page.
type onboarding struct {
	hasWorker, hasRule, hasRefusal bool
	command                        string
}

func (c *console) showWelcome(r request) (view, error) {
	snapshot, err := c.service.GetRules(r.Context(), r.principal)
	if err != nil {
		return view{}, err
	}
	lastHour, err := r.fleet.GetSeries(r.Context(), model.Hour, "")
	if err != nil {
		return view{}, err
	}
	steps := onboarding{hasRule: snapshot.Version(sampleRule.ID) > 0, hasRefusal: lastHour.Total.Refused > 0}
	checkURL := defaultCheckURL
	if workers := r.wholeFleet.ListWorkers(); len(workers) > 0 {
		steps.hasWorker = true
		checkURL = resolveCheckURL(workers[0], r.Host)
	}
	steps.command = fmt.Sprintf(sampleCommand, quoteShellWord(checkURL+"/check"))
	return view{title: "Welcome", section: overviewSection, refreshInterval: feedInterval, body: welcomePage(r, steps)}, nil
}

// resolveCheckURL returns the URL at which a user who reached the console at consoleHost can reach worker. A worker
// that listens on a wildcard address reports that address, which is not a destination.
func resolveCheckURL(worker model.Worker, consoleHost string) string {
	checkURL, err := url.Parse(cmp.Or(worker.CheckURL, defaultCheckURL))
	if err != nil {
		return defaultCheckURL
	}
	if host := checkURL.Hostname(); host != "" && !net.ParseIP(host).IsUnspecified() {
		return checkURL.String()
	}
	host := (&url.URL{Host: consoleHost}).Hostname()
	// A console on loopback is on the user's machine or behind a published port, and then so is the worker.
	isConsoleLocal := host == "localhost" || net.ParseIP(host).IsLoopback()
	if address, ok := rule.ParseAddress(worker.Address); ok && !address.IsLoopback() && !isConsoleLocal {
		host = address.String()
	}
	checkURL.Host = net.JoinHostPort(host, checkURL.Port())
	return checkURL.String()
}

func (c *console) createSampleRule(r request) (view, error) {
	if _, err := c.service.PutRule(r.Context(), r.principal, sampleRule, r.requireFormVersion()); err != nil {
		return view{}, err
	}
	return redirectTo(welcomePath, "Created the rule "+sampleRule.ID+".")
}

// quoteShellWord quotes text for a POSIX shell. Workers report their own URL, and users paste the command.
func quoteShellWord(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
