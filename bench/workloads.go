package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/rule"
)

// perMinuteLimit is the limit of a key in the headline rows.
const perMinuteLimit = 10_000

// ruleAttributes are the attributes of the four rules, in the order that rows add them.
var ruleAttributes = []string{"key", "user", "session", "tenant"}

// getLimit gives a tenant, which has 100 keys, 100 times a key's limit.
func getLimit(attribute string) int64 {
	if attribute == "tenant" {
		return 100 * perMinuteLimit
	}
	return perMinuteLimit
}

// buildRules returns the first count of the four headline rules, with edits applied to each.
func buildRules(count int, edits ...func(*rule.Rule)) (set []rule.Rule) {
	for _, name := range ruleAttributes[:count] {
		r := rule.Rule{ID: name, Scope: rule.Scope(name), Limit: getLimit(name), Window: "1m"}
		if !slices.Contains(rule.Scopes, r.Scope) {
			r.Scope, r.Per = rule.ScopeRoute, []string{name}
		}
		for _, edit := range edits {
			edit(&r)
		}
		set = append(set, r)
	}
	return set
}

// padRules appends rules that the load does not match, with several kinds of match, until there are total.
func padRules(set []rule.Rule, total int) []rule.Rule {
	for i := len(set); i < total; i++ {
		matches := []rule.Match{
			{"tenant": {fmt.Sprint("customer-", i)}},
			{"endpoint": {fmt.Sprintf("/v1/service-%d/**", i)}, "method": {"GET"}},
			{"endpoint": {fmt.Sprintf("/v1/*/report-%d", i)}},
			{"ip": {fmt.Sprintf("10.%d.%d.0/24", i/256, i%256)}},
			{"tier": {"free"}, "model": {fmt.Sprintf("model-%d-*", i)}},
		}
		set = append(set, rule.Rule{ID: fmt.Sprint("other-", i), Scope: rule.ScopeTenant, Match: matches[i%len(matches)], Limit: 100, Window: "1m"})
	}
	return set
}

// Bodies of /check: the minimum for one rule, and a typical one from a gateway.
const (
	keyOnlyBody   = `{"key":"k_` + keyPlaceholder + `"}`
	fullCheckBody = `{"key":"k_` + keyPlaceholder + `","tenant":"t_` + tenantPlaceholder + `","user":"u_` + keyPlaceholder + `","ip":"203.0.113.9","tier":"free",` +
		`"endpoint":"/v1/search","method":"GET","attributes":{"session":"s_` + keyPlaceholder + `"}}`
)

var longKeyBody = `{"key":"` + strings.Repeat("eyJhbGciOiJSUzI1NiJ9", 30) + keyPlaceholder + `"}`

// clientRequest is an end client's request, as a proxy receives it.
var clientRequest = formatGet("/v1/search", buildHeaders(1)...)

// identityFlags configure the headers that the rules after the first need.
var identityFlags = []string{
	"--user-from", "client-header:X-User", "--attribute-from", "session=client-header:X-Session", "--tenant-from", "client-header:X-Tenant",
}

// buildHeaders returns the headers with the attributes of the first count rules.
func buildHeaders(count int) []string {
	return []string{"X-API-Key: k_" + keyPlaceholder, "X-User: u_" + keyPlaceholder, "X-Session: s_" + keyPlaceholder, "X-Tenant: t_" + tenantPlaceholder}[:count]
}

func newHTTPTarget(address, template string) target {
	return target{dial: httpClient{address: address, template: template, decisionCount: 1}.dial}
}

// entryPoint returns the target for one of a worker's APIs.
type entryPoint func(*worker) target

func selectBody(count int) string {
	if count == 1 {
		return keyOnlyBody
	}
	return fullCheckBody
}

func viaCheckWithBody(body string) entryPoint {
	return func(w *worker) target { return newHTTPTarget(w.checkAddress, formatPost("/check", body)) }
}

func viaCheck(count int) entryPoint { return viaCheckWithBody(selectBody(count)) }

const batchSize = 100

func viaBatch(count int) entryPoint {
	body := `{"checks":[` + strings.Join(slices.Repeat([]string{selectBody(count)}, batchSize), ",") + `]}`
	return func(w *worker) target {
		return target{dial: httpClient{w.checkAddress, formatPost("/check/batch", body), batchSize, `"allowed":false`}.dial}
	}
}

func viaForwardAuth(count int) entryPoint {
	request := formatGet("/forward-auth", append(buildHeaders(count), "X-Forwarded-Method: GET", "X-Forwarded-Uri: /v1/search", "X-Forwarded-For: 203.0.113.9")...)
	return func(w *worker) target { return newHTTPTarget(w.checkAddress, request) }
}

func viaProxy(count int) entryPoint {
	return func(w *worker) target {
		return newHTTPTarget(w.proxyAddress, formatGet("/v1/search", buildHeaders(count)...))
	}
}

func viaRLS(count int) entryPoint {
	return func(w *worker) target { return target{dial: newEnvoyClient(w.rlsAddress, count).dial} }
}
