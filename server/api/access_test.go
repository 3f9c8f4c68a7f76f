package api_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/server/servertest"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

func TestRevokeToken_ClosesConnectionsOnEveryServer(t *testing.T) {
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		first := servertest.StartOn(t, open(), nil)
		second := servertest.StartOn(t, open(), nil)
		admin := first.NewClient(t, servertest.AdminToken)
		viewerToken := first.IssueToken(t, "dashboard", model.RoleViewer)
		workerToken := first.IssueToken(t, "edge", model.RoleWorker)
		worker := second.ConnectWorker(t, workerToken.Secret)
		admin.Expect(201, "PUT /rules/a", formatRule(1))
		waitForLatestRevision(admin, worker)

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		options := &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + viewerToken.Secret}}}
		stream, _, err := websocket.Dial(ctx, second.URL+"/decisions/stream", options)
		testenv.RequireNoError(t, err)
		defer func() { _ = stream.CloseNow() }()
		admin.Expect(204, "DELETE /tokens/"+viewerToken.ID, "")
		admin.Expect(204, "DELETE /tokens/"+workerToken.ID, "")
		for err == nil {
			_, _, err = stream.Read(ctx)
		}
		testenv.RequireNoError(t, ctx.Err())
		second.NewClient(t, viewerToken.Secret).Expect(401, "GET /rules", "")
		testenv.WaitUntil(t, "the worker is disconnected", func() bool {
			return strings.Contains(second.NewClient(t, servertest.AdminToken).Expect(200, "GET /workers", "").Body, `"workers":[]`)
		})
	})
}

func TestListTokens_MarksExpired(t *testing.T) {
	s := servertest.Start(t)
	token := s.IssueToken(t, "old", model.RoleViewer)
	client := s.NewClient(t, servertest.AdminToken)
	client.Expect(200, "GET /tokens", "").ExpectAbsent("expired")
	insertSeries(t, s.Store, 1, `UPDATE credentials SET expires = 1 WHERE name = 'old'`)
	client.Expect(200, "GET /tokens", "").ExpectContains(`"expired":true`)
	s.NewClient(t, token.Secret).Expect(401, "GET /me", "")
}

func TestUpdateUser_StaleWriteCannotRestoreRole(t *testing.T) {
	client := startWithAdminClient(t)
	client.Expect(201, "POST /users", `{"name":"ann","role":"admin","password":"correct horse"}`).ExpectContains(`"version":1`)
	client.Expect(200, "PATCH /users/ann", `{"role":"viewer"}`, `If-Match: "1"`).ExpectContains(`"version":2`)
	for _, header := range []string{`If-Match: "1"`, `If-Match: "0"`, "If-Match: nonsense"} {
		client.Expect(412, "PATCH /users/ann", `{"role":"admin","password":"another password"}`, header)
	}
	client.Expect(200, "PATCH /users/ann", `{"password":"another password"}`).ExpectContains(`"role":"viewer"`)
}

func TestListAudit_Filters(t *testing.T) {
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		s := servertest.StartOn(t, open(), nil)
		s.ConnectWorker(t, servertest.WorkerToken)
		admin := s.NewClient(t, servertest.AdminToken)
		editor := s.NewClient(t, s.IssueToken(t, "Deploy", model.RoleEditor).Secret)
		editor.Expect(200, "PUT /rules", formatRuleList("a", "b", "c", "d"))
		admin.Expect(200, "PUT /rules/b", formatRule(2))
		admin.Expect(200, "POST /counters/reset", `{"rule":"a","request":{"tenant":"100%"}}`)
		const creation, update, reset = "rules.change 1 [a b c d]", "rules.change 2 [b]", "counter.reset 0 [a]"
		for query, expected := range map[string][]string{
			"rule=a":                      {reset, creation},
			"rule=b":                      {update, creation},
			"actor=deploy":                {creation},
			"action=rules":                {update, creation},
			"action=counter.reset":        {reset},
			"action=rule":                 nil,
			"q=UPDATED+b":                 {update},
			"q=%25":                       {reset},
			"q=%00%ff":                    nil,
			"action=rules&limit=1":        {update},
			"rule=b&from=2020-01-01":      {update, creation},
			"rule=b&to=2020-01-01":        nil,
			"rule=b&actor=admin&q=update": {update},
		} {
			var actual []string
			for _, entry := range servertest.Decode[model.AuditPage](admin.Expect(200, "GET /audit?"+query, "")).Entries {
				actual = append(actual, fmt.Sprint(entry.Action, " ", entry.Revision, " ", entry.Rules))
			}
			if !slices.Equal(actual, expected) {
				t.Errorf("%s: entries = %q, expected %q", query, actual, expected)
			}
		}
	})
}

func TestSecrets_AbsentFromFilesAndResponses(t *testing.T) {
	const key, password, webhook = "sk_live_4f9a8b7c6d5e", "correct horse battery", "T000/B000/hooksecret"
	path := storetest.NewSQLitePath(t)
	s := servertest.StartOn(t, storetest.Open(t, path), nil)
	client := s.NewClient(t, servertest.AdminToken)
	worker := s.ConnectWorker(t, servertest.WorkerToken)
	fingerprint := s.Fingerprint(key)
	client.Expect(201, "PUT /rules/a", `{"scope":"key","limit":1,"window":"1h","match":{"key":"`+key+`"}}`).ExpectContains(fingerprint).ExpectAbsent(key)
	client.Expect(200, "POST /rules/a/overrides", `{"match":{"key":"`+key+`"},"limit":1}`).ExpectAbsent(key)
	testenv.WaitUntil(t, "the worker has the rule", func() bool { return worker.Revision() == 2 })
	for _, keyForm := range []string{key, fingerprint} {
		if decision := sendCheck(t, worker, limiter.Request{Key: key}); !decision.Allowed {
			t.Fatalf("decision = %+v, expected a full counter", decision)
		}
		client.Expect(200, "POST /explain", `{"key":"`+keyForm+`"}`).ExpectContains(`"allowed":false`).ExpectAbsent(key)
		client.Expect(200, "POST /counters/reset", `{"rule":"a","request":{"key":"`+keyForm+`","endpoint":"/?api_key=`+key+`"}}`)
		client.Expect(200, "POST /counters/reset", `{"rule":"a","request":{"key":"`+keyForm+`","attributes":{"x-api-key":"`+key+`"}}}`)
	}
	client.Expect(201, "POST /users", `{"name":"ann","role":"admin","password":"`+password+`"}`).ExpectAbsent(password, "$2")
	token := servertest.Decode[model.IssuedToken](client.Expect(201, "POST /tokens", `{"name":"ci","role":"editor"}`)).Secret
	client.Expect(200, "PATCH /alerts/settings", `{"webhook":"http://127.0.0.1:1/`+webhook+`"}`).ExpectAbsent(webhook)
	if _, err := s.Auth.SignIn(t.Context(), auth.SignInAttempt{Name: password, Secret: "ann"}); err == nil {
		t.Error("signing in with name and password swapped succeeded, expected an error")
	}
	client.Expect(200, "GET /audit", "").ExpectContains("counter.reset", fingerprint, "user.create", "token.create", "rules.change", "session.refuse", "127.0.0.1")
	for _, path := range []string{"rules", "revisions", "audit", "tokens", "users", "metrics", "alerts/settings"} {
		client.Expect(200, "GET /"+path, "").ExpectAbsent(key, password, token, webhook, "sha256:")
	}
	files, _ := filepath.Glob(path + "*")
	for _, file := range files {
		content, err := os.ReadFile(file)
		testenv.RequireNoError(t, err)
		for _, secret := range []string{key, password, token, servertest.AdminToken} {
			if strings.Contains(string(content), secret) {
				t.Errorf("%s contains %s, expected no secret", file, secret)
			}
		}
	}
}

func TestAccountLimit_ExemptsOperator(t *testing.T) {
	s := servertest.Start(t)
	insertSeries(t, s.Store, 9999, `INSERT INTO users SELECT 'u' || i, 'viewer', '', 0, 1, '' FROM n`)
	insertSeries(t, s.Store, 9997, `INSERT INTO credentials SELECT 'i' || i, 'h' || i, 'token', 't' || i, 'viewer', '', '', 0, 0, 0, '' FROM n`)
	admin := s.NewClient(t, servertest.AdminToken)
	admin.Expect(201, "POST /users", `{"name":"last","role":"viewer","password":"long enough!"}`)
	admin.Expect(422, "POST /users", `{"name":"more","role":"viewer","password":"long enough!"}`).ExpectContains("the maximum is 10000")
	admin.Expect(201, "POST /tokens", `{"name":"last","role":"viewer"}`)
	admin.Expect(422, "POST /tokens", `{"name":"more","role":"viewer"}`).ExpectContains("the maximum is 10000")
	admin.Expect(204, "DELETE /tokens/i1", "")
	admin.Expect(201, "POST /tokens", `{"name":"more","role":"viewer"}`)
	s.NewClient(t, s.IssueToken(t, "rescue", model.RoleAdmin).Secret).Expect(200, "GET /me", "")
}

func TestSignIn_SessionLimitEndsOldest(t *testing.T) {
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		s := servertest.StartOn(t, open(), nil)
		token := s.IssueToken(t, "kiosk", model.RoleViewer)
		insertSeries(t, s.Store, 1000, fmt.Sprintf(`INSERT INTO credentials SELECT 'i' || i, 'h' || i, 'session', '', 'viewer', '%s', '', i, %d, 0, '' FROM n`,
			token.ID, time.Now().Add(time.Hour).UnixMicro()))
		if _, err := s.Auth.SignIn(t.Context(), auth.SignInAttempt{Secret: token.Secret}); err != nil {
			t.Fatal(err)
		}
		remaining, err := s.Store.GetCredentials(t.Context(), []string{"h1", "h2"})
		if _, kept := remaining["h2"]; err != nil || len(remaining) != 1 || !kept {
			t.Errorf("sessions = %v (%v), expected only the second oldest", remaining, err)
		}
	})
}
