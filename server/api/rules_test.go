package api_test

import (
	"testing"
)

func TestRule_CreateUpdateAndDelete(t *testing.T) {
	client := startWithAdminClient(t)
	client.Expect(200, "GET /rules", "").ExpectContains(`{"revision":0,"rules":[]}`)
	client.Expect(201, "PUT /rules/a", "\uFEFF"+`{"scope":"Tenant","limit":5,"window":"24h"}`).ExpectContains(`{"id":"a","scope":"tenant","limit":5,"window":"1d"}`)
	client.Expect(200, "PUT /rules/a", formatRule(5))
	fetched := client.Expect(200, "GET /rules", "").ExpectContains(`"revision":1`)
	client.Expect(200, "PUT /rules", fetched.Body).ExpectContains(`"changed":false`, `"changes":[]`)
	client.Expect(200, "PUT /rules/a", formatRule(6))
	client.Expect(200, "GET /rules/a", "").ExpectContains(`"limit":6`)
	if revision := client.Expect(204, "DELETE /rules/a", "").Header.Get("Weir-Revision"); revision != "3" {
		t.Errorf("Weir-Revision = %s, expected 3", revision)
	}
	client.Expect(404, "GET /rules/a", "")
	client.Expect(404, "DELETE /rules/a", "")
}

func TestRuleSet_MergeReplaceAndDryRun(t *testing.T) {
	client := startWithAdminClient(t)
	client.Expect(200, "PUT /rules", formatRuleList("b", "a"))
	client.Expect(200, "PATCH /rules", formatRuleList("c")).ExpectContains(`"revision":2`, `"rule":"c","kind":"created"`).ExpectAbsent("deleted")
	client.Expect(200, "PUT /rules?dry_run=true", formatRuleList("a")).ExpectContains(`"revision":2`, `"dry_run":true`, `"rule":"b","kind":"deleted"`)
	for query, status := range map[string]int{"dryrun=true": 422, "dry_run": 400, "dry_run=yes": 422, "dry_run=true;x": 400, "dry_run=false&dry_run=true": 400} {
		client.Expect(status, "PUT /rules?"+query, formatRuleList())
	}
	client.Expect(422, "PUT /rules", formatRuleList("fine", "Not Fine")).ExpectContains("rules[1].id")
	client.Expect(200, "GET /rules", "").ExpectContains(`"revision":2`).ExpectAbsent("fine")
	client.Expect(404, "PATCH /rules", `{"delete":["b","absent"]}`)
	client.Expect(200, "PATCH /rules", `{"delete":["b"]}`).ExpectContains(`"rule":"b","kind":"deleted"`)
	client.Expect(200, "PUT /rules", formatRuleList("a"))
	client.Expect(200, "GET /rules", "").ExpectContains(`"id":"a"`).ExpectAbsent(`"id":"b"`, `"id":"c"`)
}

func TestListRules_Search(t *testing.T) {
	client := startWithAdminClient(t)
	client.Expect(201, "PUT /rules/a", `{`+ruleFields+`1,"match":{"endpoint":"/x"}}`)
	client.Expect(201, "PUT /rules/b", `{`+ruleFields+`1,"overrides":[{"match":{"tenant":"acme"},"limit":2},{"match":{"tenant":"globex"},"limit":3}]}`)
	client.Expect(200, "GET /rules?q=endpoint%3D/x", "").ExpectContains(`"id":"a"`).ExpectAbsent(`"id":"b"`)
	client.Expect(200, "GET /rules?q=acme&overrides=false", "").ExpectContains(`"id":"b"`).ExpectAbsent(`"id":"a"`)
	client.Expect(200, "GET /rules?q=nothing", "").ExpectContains(`"rules":[]`)
	client.Expect(200, "GET /rules/b/overrides?q=globex", "").ExpectContains(`"total":1`, "globex").ExpectAbsent("acme")
}
