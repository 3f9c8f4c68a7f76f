package api_test

import (
	"strings"
	"testing"
)

func TestProblem_NamesTheInvalidInput(t *testing.T) {
	client := startWithAdminClient(t)
	for _, test := range []struct {
		route, body string
		status      int
		cause       string
	}{
		{"PUT /rules/a", `{"scope":"tenant","window":"1m"}`, 422, `"location":"limit"`},
		{"PUT /rules/a", `{` + ruleFields + `"many"}`, 422, `"location":"limit"`},
		{"PUT /rules/a", `{` + ruleFields + `1,"brust":2}`, 422, "brust"},
		{"PUT /rules/a", `{` + ruleFields + `1,"id":"b"}`, 422, `"location":"id"`},
		{"PUT /rules/a", `{"scope"`, 422, "JSON"},
		{"PUT /rules/a", ``, 400, "body"},
		{"PUT /rules/A%00", formatRule(1), 422, `"location":"id"`},
		{"PUT /rules", `{}`, 422, "rules"},
		{"PUT /rules", `{"rules":null}`, 422, "rules"},
		{"PUT /rules", formatRuleList("a", "a"), 422, "rules[1].id"},
		{"POST /rules/a", "", 405, "GET, PUT, DELETE"},
		{"POST /check", "{}", 404, "worker"},
		{"POST /revisions/7/rollback", "", 404, "revision 7"},
		{"POST /revisions/0/rollback?rule=", "", 400, "rule"},
		{"GET /revisions/9223372036854775807", "", 404, "revision"},
		{"GET /revisions?limit=0", "", 422, `"detail":"query.limit`},
		{"GET /stats?last=soon", "", 422, `"location":"last"`},
		{"GET /usage?from=yesterday", "", 422, `"location":"from"`},
		{"POST /explain", `{"tenat":"x"}`, 400, "tenat"},
		{"POST /explain", `{"user":"` + strings.Repeat("x", 1<<20) + `"}`, 413, "1048576"},
		{"POST /counters/reset", `{"rule":"a"}`, 422, `"location":"request"`},
		{"POST /counters/reset", `{"rule":"a","request":{"cost":-1}}`, 400, "request.cost"},
		{"POST /counters/reset", `{"rule":"a","request":{}}`, 404, `rule \"a\"`},
		{"POST /tokens", `{"name":"x","role":"root"}`, 422, `"location":"role"`},
		{"POST /tokens", `{"name":3}`, 422, `"location":"name"`},
		{"POST /tokens", `{"name":"x","role":"viewer"}{}`, 400, "after top-level value"},
		{"POST /tokens", `{"name":"x","role":"viewer","role":"admin"}`, 400, "role: given twice"},
		{"POST /tokens", `{"name":"x","role":"viewer","Role":"admin"}`, 400, "Role: unknown field"},
		{"POST /tokens", `["x"]`, 400, "must be a JSON object"},
		{"POST /tokens", `{"name":"x","role":"viewer","expires":5}`, 422, "expires: give a time"},
		{"POST /tokens", "{\n\"name\":\"\xff\"}", 400, "line 2: invalid UTF-8"},
		{"POST /tokens", `{"name":"x"`, 400, "unexpected EOF"},
		{"PATCH /alerts/settings", `{"min_checks":1.5}`, 422, "min_checks: this number"},
		{"PATCH /rules", `{"delete":["a"],"delete":[]}`, 400, "delete: given twice"},
		{"PATCH /alerts/settings", `{"rule_percent":{"a":5,"A":6,"b":5,"b":6}}`, 400, "rule_percent.b: given twice"},
		{"POST /users", `{"name":"x","role":"viewer","password":"short"}`, 422, `"location":"password"`},
		{"POST /users", `{"nam":"x"}`, 400, "nam"},
		{"PATCH /rules", "{\n\"rules\": [],\n}", 400, "line 2"},
		{"GET /revisions/1/rollout", "", 404, "revision 1"},
		{"GET /decisions/stream?tennant=acme", "", 422, "tennant"},
		{"GET /audit?from=yesterday", "", 422, `"location":"from"`},
		{"POST /tokens", `{"name":"ci","role":"editor","expires":"2131-01-01"}`, 422, "expires: give a time"},
		{"PATCH /rules/a/overrides/b", `{"limt":1}`, 400, "limt: unknown field"},
		{"PUT /rules/a/trial", `{` + ruleFields + `1,"id":"b"}`, 422, `"location":"id"`},
		{"POST /rules/%00%ff/restore", "", 404, "history"},
		{"DELETE /users/%00%ff", "", 404, "user"},
	} {
		response := client.Expect(test.status, test.route, test.body).ExpectContains(test.cause)
		if contentType := response.Header.Get("Content-Type"); contentType != "application/problem+json" {
			t.Errorf("%s: Content-Type = %s, expected application/problem+json", test.route, contentType)
		}
	}
	client.Expect(200, "GET /rules", "").ExpectContains(`"revision":0`)
}

func TestDecode_NullKeepsValue(t *testing.T) {
	startWithAdminClient(t).Expect(200, "PATCH /alerts/settings", `{"refused_percent":null}`).ExpectContains(`"refused_percent":25`)
}
