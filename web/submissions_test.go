package web

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/a-h/templ"

	"github.com/weir-limiter/weir/server/model"
)

func TestDeduplicate_RepeatedSubmissionWritesOnce(t *testing.T) {
	s := newTestServer(t)
	admin := s.signInAs(model.RoleAdmin)
	submitTwice := func(form testForm, notice string) {
		t.Helper()
		form.submit(http.StatusOK, notice)
		form.submit(http.StatusOK, notice)
	}
	submitTwice(admin.loadForm(welcomePath, "Create the rule"), "Created the rule")
	submitTwice(admin.loadForm(newRulePath, "Save").set("id", "search"), "Saved as revision 2")
	submitTwice(admin.loadForm("/console/rules/search/edit", "Save").set("limit", "5"), "Saved as revision 3")
	submitTwice(admin.loadForm("/console/rules/search/overrides", "Block").set("match", "tenant=a"), "Blocked tenant=a")
	submitTwice(admin.loadForm("/console/rules/search/overrides", "Remove"), "Removed the override")
	submitTwice(admin.loadForm("/console/rules/search/edit", "Try in shadow").set("limit", "1"), "Started the trial")
	submitTwice(admin.loadForm("/console/rules/search.draft", "Enforce"), "Enforced as revision 7")
	submitTwice(admin.loadForm("/console/rules/search", "Delete"), "Deleted search")
	submitTwice(admin.loadForm("/console/rollback?to=7", "Roll back"), "Rolled back as revision 9")
	submitTwice(admin.loadForm("/console/users", "Add user").set("name", "ada", "password", "a long password"), "Added ada")
	submitTwice(admin.loadForm("/console/users", "Delete"), "Deleted ada")
	submitTwice(admin.loadForm("/console/alerts", "Save").set("min_checks", "7"), "Saved")
}

func TestDeduplicate_DoubleClickShowsTheSameTokenSecret(t *testing.T) {
	admin := newTestServer(t).signInAs(model.RoleAdmin)
	form := admin.loadForm(tokensPath, "Create token").set("name", "deploy")
	secretPattern := regexp.MustCompile(`weir_\w{26}`)
	first := secretPattern.FindString(form.submit(http.StatusOK).body)
	second := secretPattern.FindString(form.submit(http.StatusOK).body)
	if first == "" || second != first {
		t.Errorf("secrets = %q and %q, expected the same secret twice", first, second)
	}
}

func TestDeduplicate_ConcurrentAndLateDuplicates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var callCount atomic.Int64
		handle := newSubmissionLog().deduplicate(func(r request) (view, error) {
			callCount.Add(1)
			time.Sleep(time.Second)
			return view{body: templ.Raw("secret"), notice: "Created."}, r.Context().Err()
		})
		abortedCtx, abort := context.WithCancel(t.Context())
		abort()
		submit := func() view {
			r := httptest.NewRequestWithContext(abortedCtx, http.MethodPost, tokensPath, nil)
			r.PostForm = url.Values{"submission": {"1"}}
			v, err := handle(request{Request: r})
			if err != nil {
				t.Errorf("error = %v, expected the write to outlive its request", err)
			}
			return v
		}
		var clicks sync.WaitGroup
		for range 5 {
			clicks.Go(func() {
				if v := submit(); v.body == nil {
					t.Errorf("concurrent duplicate = %+v, expected the first response", v)
				}
			})
		}
		clicks.Wait()

		time.Sleep(doubleSubmitWindow + time.Second)
		late := submit()
		if late.body != nil || late.redirectURL != tokensPath || !strings.Contains(late.notice, "not repeated") {
			t.Errorf("late duplicate = %+v, expected a redirect that says that the action was not repeated", late)
		}
		if callCount.Load() != 1 {
			t.Errorf("handler calls = %d, expected 1", callCount.Load())
		}
	})
}
