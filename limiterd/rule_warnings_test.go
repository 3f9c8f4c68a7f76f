package limiterd

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter/identity"
	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

const rulesWithAttributes = `rules:
  - {id: plan, scope: tenant, match: {tier: free}, limit: 1, window: 1h}
  - {id: by-model, scope: ip, per: [model, host, ip], limit: 1, window: 1h}
  - {id: by-user, scope: user, match: {segment: [smb, ""]}, limit: 1, window: 1h}
  - {id: failures, scope: ip, match: {status: "401"}, limit: 1, window: 1h}
  - {id: disabled, scope: ip, match: {region: eu}, action: "off", limit: 1, window: 1h}
  - {id: imported, scope: route, match: {envoy.domain: edge, database: users}, limit: 1, window: 1h}`

var warningPattern = regexp.MustCompile(`(?:supplies to ([\w -]+):|match on status).* attribute=(\S+) rules=(\S+)`)

// listWarnings returns "entry point/attribute/rules" for each warning in a log, sorted.
func listWarnings(log *testclient.Log) []string {
	var warnings []string
	for _, match := range warningPattern.FindAllStringSubmatch(log.String(), -1) {
		warnings = append(warnings, strings.Join(match[1:], "/"))
	}
	slices.Sort(warnings)
	return warnings
}

func expectWarnings(t *testing.T, log *testclient.Log, expected ...string) {
	t.Helper()
	testenv.WaitUntil(t, "the warnings are logged", func() bool { return len(listWarnings(log)) >= len(expected) })
	if actual := listWarnings(log); !slices.Equal(actual, expected) {
		t.Errorf("warnings = %q, expected %q", actual, expected)
	}
}

var sourcesWithoutTrustedProxy = identity.Config{Tier: identity.Header("X-Tier"), User: identity.BasicUser()}

func TestRuleWarner_ProxyAtStart(t *testing.T) {
	var log testclient.Log
	startWorker(t, rulesWithAttributes, Config{
		Logger: log.NewLogger(), Identity: sourcesWithoutTrustedProxy, Upstream: "http://" + testenv.ReserveAddr(t), ProxyListen: anyPort,
	})
	expectWarnings(t, &log, "/status/failures", "the proxy/model/by-model", "the proxy/tenant/plan", "the proxy/tier/plan")
}

func TestRuleWarner_UnitThatLLMDoesNotMeter(t *testing.T) {
	const rules = `rules:
  - {id: tokens, scope: ip, unit: tokens, limit: 100, window: 1h}
  - {id: budget, scope: ip, unit: cents, limit: 100, window: 1h, costs: [{weights: {input_token: 1, output_tokens: 5}}]}`
	var log testclient.Log
	startWorker(t, rules, Config{Logger: log.NewLogger(), LLM: true, Upstream: "http://" + testenv.ReserveAddr(t), ProxyListen: anyPort})
	const expected = `did you mean \"input_tokens\"?" unit=input_token rule=budget`
	if actual := log.String(); !strings.Contains(actual, expected) || strings.Count(actual, "does not meter") != 1 {
		t.Errorf("log = %s, expected one warning about a unit, with %s", actual, expected)
	}
}

func TestRuleWarner_ForwardAuthOnFirstUseAndRuleChange(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	var log testclient.Log
	w := startWorker(t, rulesWithAttributes, Config{Logger: log.NewLogger(), Identity: sourcesWithoutTrustedProxy})
	expectWarnings(t, &log, "/status/failures")

	testclient.Get(t, w.URL()+"/forward-auth").Expect(t, 200)
	expectWarnings(t, &log, "/status/failures", "forward-auth/model/by-model", "forward-auth/tenant/plan")

	writeFile(t, w.config.Rules[0], rulesWithAttributes+"\n  - {id: new, scope: ip, match: {shard: a}, limit: 1, window: 1h}")
	expectWarnings(t, &log, "/status/failures", "forward-auth/model/by-model", "forward-auth/shard/new", "forward-auth/tenant/plan")
}
