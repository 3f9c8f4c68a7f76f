package api_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/server/servertest"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

func getTrialResult(client servertest.Client) model.TrialResult {
	return servertest.Decode[model.Trial](client.Expect(200, "GET /rules/a/trial", "")).Result
}

func TestTrial_ResultExcludesAbandonedTrial(t *testing.T) {
	testenv.SkipIfShort(t)
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		client := servertest.StartOn(t, open(), nil).NewClient(t, servertest.AdminToken)
		worker := servertest.StartOn(t, open(), nil).ConnectWorker(t, servertest.WorkerToken)
		client.Expect(201, "PUT /rules/a", formatRule(10_000))
		runTrial := func(route string, limit int, checkCount, expectedRefusals int64) {
			t.Helper()
			client.Expect(200, route, formatRule(limit))
			waitForLatestRevision(client, worker)
			// A trial skips the second that it shares with the previous one. Probes find the end of that second.
			var probeCount int64
			testenv.WaitUntil(t, "the trial has counted a probe", func() bool {
				probeCount++
				sendCheck(t, worker, limiter.Request{Tenant: fmt.Sprint("probe", probeCount)})
				return getTrialResult(client).Checks > 0
			})
			for range checkCount {
				sendCheck(t, worker, limiter.Request{Tenant: "acme"})
			}
			var result model.TrialResult
			testenv.WaitUntil(t, "the trial has counted the checks", func() bool {
				result = getTrialResult(client)
				return result.Checks > checkCount && result.WouldRefuse >= expectedRefusals
			})
			if result.Checks > checkCount+probeCount || result.WouldRefuse != expectedRefusals {
				t.Errorf("limit %d: result = %+v, expected %d refused of %d checks and at most %d probes", limit, result, expectedRefusals, checkCount, probeCount)
			}
		}
		runTrial("PUT /rules/a/trial", 5000, 900, 0)
		client.Expect(200, "DELETE /rules/a/trial", "")
		runTrial("PUT /rules/a/trial", 10, 100, 90)
		runTrial("PUT /rules/a/trial?replace=true", 20, 50, 30)

		client.Expect(200, "POST /rules/a/trial/enforce", "")
		waitForLatestRevision(client, worker)
		if decision := sendCheck(t, worker, limiter.Request{Tenant: "acme"}); decision.Allowed || decision.Rule != "a" || decision.Limit != 20 {
			t.Errorf("decision = %+v, expected a refusal by a at limit 20, on the original's counter", decision)
		}
	})
}

func TestEnforceTrial_KeepsOverrideChangesOfBothRules(t *testing.T) {
	client := startWithAdminClient(t)
	client.Expect(201, "PUT /rules/a", `{`+ruleFields+`10,"overrides":[{"match":{"tier":"pro"},"limit":100}]}`)
	lifted := servertest.Decode[model.NamedOverride](client.Expect(200, "POST /rules/a/overrides", `{"match":{"tenant":"lifted"},"limit":0}`))
	client.Expect(200, "PUT /rules/a/trial", formatRule(5))
	client.Expect(200, "POST /rules/a.draft/overrides", `{"match":{"tenant":"granted"},"limit":50}`)
	staleVersion := client.Expect(200, "GET /rules/a/trial", "").Header.Get("ETag")
	client.Expect(200, "POST /rules/a/overrides", `{"match":{"tenant":"blocked"},"limit":0}`)
	client.Expect(204, "DELETE /rules/a/overrides/"+lifted.ID, "")

	client.Expect(412, "POST /rules/a/trial/enforce", "", "If-Match: "+staleVersion)
	trial := client.Expect(200, "GET /rules/a.draft/trial", "").ExpectContains(`"rule":"a","shadow":"a.draft"`, "overrides[tenant=granted]").ExpectAbsent("blocked", "lifted")
	client.Expect(200, "POST /rules/a/trial/enforce", "", "If-Match: "+trial.Header.Get("ETag"))
	client.Expect(200, "GET /rules", "").ExpectAbsent("a.draft", "shadow").ExpectContains(
		`"limit":5,"window":"1d","overrides":[{"match":{"tenant":"blocked"},"limit":0},{"match":{"tenant":"granted"},"limit":50},{"match":{"tier":"pro"},"limit":100}]`)
	client.Expect(200, "GET /audit?rule=a.draft", "").ExpectContains("tried a.draft in shadow", "enforced a.draft")
}

func TestEnforceTrial_DraftFromFileKeepsOriginalOverrides(t *testing.T) {
	client := startWithAdminClient(t)
	client.Expect(201, "PUT /rules/a", `{`+ruleFields+`10,"overrides":[{"match":{"tier":"pro"},"limit":100}]}`)
	client.Expect(201, "PUT /rules/a.draft", `{`+ruleFields+`5,"action":"shadow"}`)
	client.Expect(200, "POST /rules/a/trial/enforce", "")
	client.Expect(200, "GET /rules/a", "").ExpectContains(`"limit":5`, `"tier":"pro"`)
}

func TestDeleteRule_DeletesDraft(t *testing.T) {
	for route, body := range map[string]string{
		"DELETE /rules/a":                   "",
		"PATCH /rules":                      `{"delete":["a"]}`,
		"PUT /rules":                        formatRuleList("b"),
		"POST /revisions/0/rollback?rule=a": "",
	} {
		client := startWithAdminClient(t)
		client.Expect(201, "PUT /rules/a", formatRule(10))
		client.Expect(200, "PUT /rules/a/trial", formatRule(5))
		_, err := client.Do(route, body)
		testenv.RequireNoError(t, err)
		client.Expect(200, "GET /rules", "").ExpectContains(`"revision":3`).ExpectAbsent(`"id":"a`)
		client.Expect(404, "POST /rules/a.draft/trial/enforce", "")
	}
}

func TestDraft_IsNeverEnforcedUnderItsOwnID(t *testing.T) {
	client := startWithAdminClient(t)
	client.Expect(201, "PUT /rules/a", formatRule(10))
	client.Expect(200, "PUT /rules/a/trial", formatRule(5))
	client.Expect(422, "PUT /rules/a.draft", formatRule(5)).ExpectContains("must stay in shadow")
	client.Expect(204, "DELETE /rules/a", "")
	client.Expect(200, "POST /rules/a.draft/restore", "")
	client.Expect(200, "POST /rules/a.draft/trial/enforce", "")
	client.Expect(200, "GET /rules", "").ExpectContains(`"id":"a"`, `"limit":5`).ExpectAbsent("a.draft", "shadow")
}

func TestStartTrial_ExistingDraft(t *testing.T) {
	client := startWithAdminClient(t)
	ifMatch := "If-Match: " + client.Expect(201, "PUT /rules/a", formatRule(10)).Header.Get("ETag")
	client.Expect(200, "PUT /rules/a/trial", formatRule(5), ifMatch)
	client.Expect(200, "PUT /rules/a/trial", formatRule(5), ifMatch).ExpectContains(`"changed":false`)
	client.Expect(409, "PUT /rules/a/trial", formatRule(6), ifMatch).ExpectContains("a.draft (revision 2)")
	client.Expect(200, "PUT /rules/a/trial?replace=true", formatRule(6), ifMatch)
	client.Expect(200, "GET /rules/a.draft", "").ExpectContains(`"limit":6`)
	client.Expect(200, "GET /rules/a", "").ExpectContains(`"limit":10`)

	client.Expect(200, "PUT /rules", formatRuleList("b", "b.draft"))
	client.Expect(409, "PUT /rules/b/trial?replace=true", formatRule(5)).ExpectContains("is not a draft")
	longID := strings.Repeat("x", 128)
	client.Expect(201, "PUT /rules/"+longID, formatRule(10))
	client.Expect(422, "PUT /rules/"+longID+"/trial", formatRule(5)).ExpectContains("exceeds 128 bytes")
}

func TestStartTrial_NewRuleIsItsOwnShadow(t *testing.T) {
	client := startWithAdminClient(t)
	client.Expect(200, "PUT /rules/a/trial", formatRule(5)).ExpectContains(`"rule":"a","kind":"created"`)
	client.Expect(200, "GET /rules/a/trial", "").ExpectContains(`"rule":"a","shadow":"a"`, `"field":"action","before":"shadow"`)
	client.Expect(200, "PUT /rules/a/trial?dry_run=true", `{`+ruleFields+`5,"match":{"tennant":"acme"}}`).ExpectContains(`"warnings":["a: match`)
	client.Expect(404, "DELETE /rules/a/trial", "").ExpectContains("the rule itself is in shadow")
	client.Expect(200, "POST /rules/a/trial/enforce", "")
	client.Expect(200, "GET /rules/a", "").ExpectAbsent("shadow")
	client.Expect(404, "GET /rules/a/trial", "")
}
