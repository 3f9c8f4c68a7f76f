package api_test

import (
	"strings"
	"testing"

	"github.com/weir-limiter/weir/server/servertest"
)

func TestRollback_CreatesRevision(t *testing.T) {
	client := startWithAdminClient(t)
	client.Expect(200, "PUT /rules", formatRuleList("a", "b"))
	first := client.Expect(200, "GET /rules", "").Body
	client.Expect(200, "POST /rules/a/overrides", `{"match":{"tenant":"x"},"limit":0}`)
	client.Expect(200, "PUT /rules", formatRuleList("a", "c"))
	client.Expect(200, "POST /revisions/1/rollback?rule=b", "").ExpectContains(`"revision":4`).ExpectAbsent(`"rule":"a"`, `"rule":"c"`)
	client.Expect(200, "POST /revisions/1/rollback?dry_run=true", "").ExpectContains(`"revision":4`, "overrides[tenant=x]", `"rule":"c","kind":"deleted"`)
	client.Expect(200, "POST /revisions/1/rollback", "").ExpectContains(`"revision":5`)
	client.Expect(200, "GET /rules", "").ExpectContains(strings.Replace(first, `"revision":1`, `"revision":5`, 1))
	client.Expect(200, "GET /revisions?limit=1", "").ExpectContains(`"actor":"token:WEIR_ADMIN_TOKEN"`, "rolled back to revision 1")
	client.Expect(200, "GET /revisions?rule=c", "").ExpectContains(`"revision":5`, `"revision":3`).ExpectAbsent(`"revision":4`, `"rule":"a"`)
	client.Expect(200, "GET /revisions/2", "").ExpectContains(`"overrides_added":1`)
}

func TestRestoreRule_AfterOtherWrites(t *testing.T) {
	s := servertest.Start(t)
	client := s.NewClient(t, servertest.AdminToken)
	client.Expect(201, "PUT /rules/a", formatRule(5))
	client.Expect(200, "POST /rules/a/overrides", `{"match":{"tenant":"evil"},"limit":0}`)
	client.Expect(409, "POST /rules/a/restore", "")
	client.Expect(204, "DELETE /rules/a", "")
	client.Expect(201, "PUT /rules/b", formatRule(100))
	client.Expect(200, "POST /rules/a/restore?dry_run=true", "").ExpectContains(`"revision":4`, `"rule":"a","kind":"created"`)
	client.Expect(200, "POST /rules/a/restore", "").ExpectContains(`"revision":5`).ExpectAbsent(`"rule":"b"`)
	client.Expect(200, "GET /rules/a/overrides", "").ExpectContains("evil", `"pinned":true`)
	client.Expect(200, "GET /revisions/5", "").ExpectContains("restored a from revision 2")
	client.Expect(409, "POST /rules/a/restore", "")
	client.Expect(404, "POST /rules/never-existed/restore", "")
}
