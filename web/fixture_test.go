package web

import (
	"context"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/push"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/server/servertest"
	"github.com/weir-limiter/weir/store/storetest"
)

var searchRule = rule.Rule{ID: "search", Scope: rule.ScopeTenant, Limit: 2, Window: "1h"}

// testServer is a control plane with its console.
type testServer struct {
	*servertest.Server
	t testing.TB
}

func newTestServer(t testing.TB) testServer {
	return testServer{servertest.StartOn(t, storetest.Open(t, storetest.NewSQLitePath(t)), New), t}
}

func (s testServer) putRules(rules ...rule.Rule) int64 {
	s.t.Helper()
	outcome, err := s.WriteRules(s.t.Context(), auth.Operator, server.Batch{Put: rules}, server.WriteOptions{})
	if err != nil {
		s.t.Fatal(err)
	}
	return outcome.Revision
}

// startWorker connects a limiter to the server, and waits until it has received the rules.
func (s testServer) startWorker() *limiter.Limiter {
	agent, err := push.NewAgent(push.Config{Server: s.URL, Token: servertest.WorkerToken})
	if err != nil {
		s.t.Fatal(err)
	}
	l := limiter.New(limiter.Config{Observer: agent})
	agent.Start(l)
	s.t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Millisecond)
		defer cancel()
		// The server has already stopped, so the final report cannot be delivered.
		_ = l.Close(ctx)
		_ = agent.Close(ctx)
	})
	testenv.WaitUntil(s.t, "the worker has rules", l.Ready)
	return l
}

// testClient is an HTTP client that stores cookies and does not follow redirects.
type testClient struct {
	testServer
	client *http.Client
}

func (s testServer) newClient() testClient {
	jar, _ := cookiejar.New(nil)
	return testClient{s, &http.Client{Jar: jar, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}}
}

func (s testServer) signInAs(role model.Role) testClient {
	c := s.newClient()
	c.expect(http.StatusSeeOther, "POST /console/sign-in", "token="+s.IssueToken(s.t, string(role), role).Secret)
	return c
}

type testResponse struct {
	status int
	header http.Header
	body   string
}

// send sends a request such as "POST /console/users". headers alternate between names and values.
func (c testClient) send(route, form string, headers ...string) testResponse {
	c.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.URL+path, strings.NewReader(form))
	if err != nil {
		c.t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := c.client.Do(request)
	if err != nil {
		c.t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		c.t.Fatal(err)
	}
	return testResponse{response.StatusCode, response.Header, string(body)}
}

// expect sends a request, and fails the test unless the response has status and contains each of texts.
func (c testClient) expect(status int, route, form string, texts ...string) testResponse {
	c.t.Helper()
	actual := c.send(route, form)
	_, main, _ := strings.Cut(actual.body, "<main")
	if actual.status != status {
		c.t.Fatalf("%s: status %d, expected %d\n%.2000s", route, actual.status, status, main)
	}
	for _, text := range texts {
		if !strings.Contains(actual.body, text) {
			c.t.Fatalf("%s: expected %q in\n%.4000s", route, text, main)
		}
	}
	return actual
}

func (c testClient) openFeed(page string) *websocket.Conn {
	c.t.Helper()
	socket, _, err := websocket.Dial(c.t.Context(), c.URL+"/console/live?page="+url.QueryEscape(page), &websocket.DialOptions{HTTPClient: c.client})
	if err != nil {
		c.t.Fatal(err)
	}
	socket.SetReadLimit(-1)
	c.t.Cleanup(func() { _ = socket.CloseNow() })
	return socket
}

// getRule returns the stored rule with id, or the zero rule if there is none.
func (s testServer) getRule(id string) rule.Rule {
	s.t.Helper()
	snapshot, err := s.GetRules(s.t.Context(), auth.Operator)
	if err != nil {
		s.t.Fatal(err)
	}
	stored, _ := snapshot.Rule(id)
	return stored
}

// sendChecks sends request to worker checkCount times, and returns how many were allowed.
func (s testServer) sendChecks(worker *limiter.Limiter, checkCount int, request limiter.Request) (allowedCount int) {
	s.t.Helper()
	for range checkCount {
		decision, err := worker.Check(s.t.Context(), request)
		if err != nil {
			s.t.Fatal(err)
		}
		if decision.Allowed {
			allowedCount++
		}
	}
	return allowedCount
}

// waitForRollout waits until worker enforces the latest revision.
func (s testServer) waitForRollout(worker *limiter.Limiter) {
	s.t.Helper()
	testenv.WaitUntil(s.t, "the worker has the latest revision", func() bool {
		snapshot, err := s.GetRules(s.t.Context(), auth.Operator)
		return err == nil && worker.Revision() == snapshot.Revision
	})
}
