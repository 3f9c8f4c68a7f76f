package web

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
)

func TestForms_FingerprintAPIKeys(t *testing.T) {
	const key = "sk_live_very_secret"
	s := newTestServer(t)
	s.putRules(searchRule)
	editor := s.signInAs(model.RoleEditor)
	for _, call := range [][2]string{
		{"POST /console/explain", "key=" + key}, {"POST /console/decisions", "key=" + key}, {"GET /console/explain?key=" + key, ""},
		{"POST /console/rules/search/overrides", "limit=many&expires=1h&match=key%3D" + key},
		{"POST /console/new-rule", "do=yaml&id=a&scope=key&limit=1&window=1s&match.left=key&match.right=" + key},
		{"POST /console/new-rule", "do=fields&yaml=" + url.QueryEscape("{id: a, scope: key, limit: 1, window: 1s, match: {key: "+key+"}}")},
	} {
		actual := editor.send(call[0], call[1])
		shown := actual.body + strings.ReplaceAll(actual.header.Get("Location"), "%3A", ":")
		if strings.Contains(shown, key) || !strings.Contains(shown, s.Fingerprint(key)) {
			t.Errorf("%s: expected the fingerprint and not the key in %d %.3000s", call[0], actual.status, shown)
		}
	}
}

func TestForms_InvalidInputChangesNothing(t *testing.T) {
	s := newTestServer(t)
	s.putRules(searchRule)
	s.startWorker()
	admin := s.signInAs(model.RoleAdmin)
	admin.expect(http.StatusUnprocessableEntity, "POST /console/new-rule", "id=search&scope=ip&limit=1&window=1s", "id search already exists")
	admin.expect(http.StatusUnprocessableEntity, "POST /console/new-rule", "id=b&scope=ip&limit=x&window=soon", "expected an integer", "not a window")
	admin.expect(http.StatusUnprocessableEntity, "POST /console/rules/search/edit", "id=other&scope=ip&limit=1&window=1s&version=1", "keep search")
	admin.expect(http.StatusUnprocessableEntity, "POST /console/rules/search/overrides", "do=block&match=*&expires=1h", "enter a match")
	admin.expect(http.StatusPreconditionFailed, "POST /console/rules/search/delete", "")
	admin.expect(http.StatusRequestEntityTooLarge, "POST /console/new-rule", "yaml="+strings.Repeat("a", maxFormBytes), "larger than")
	admin.expect(http.StatusNotFound, "GET /console/rollback?to=99", "")
	admin.expect(http.StatusBadRequest, "GET /console/rollback", "", "names no revision")
	admin.expect(http.StatusBadRequest, "POST /console/rollback?to=1.&version=1", "", "names no revision")
	admin.expect(http.StatusOK, "GET /console/explain?ip=nowhere", "", `aria-invalid="true"`)
	admin.expect(http.StatusOK, "GET /console/usage?from=yesterday", "", "expected a date")
	admin.expect(http.StatusUnprocessableEntity, "GET /console/usage.csv?by=moon", "", "total, day or hour")
	admin.expect(http.StatusOK, "GET /console/rules?offset=99999999999", "", "search")
	if rules, _ := s.GetRules(t.Context(), auth.Operator); rules.Revision != 1 {
		t.Errorf("revision = %d, expected 1", rules.Revision)
	}
}
