package login

import (
	"encoding/json/v2"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testcluster"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/server/model"
)

const (
	rightPassword = "correct horse"
	attemptLimit  = 5
)

// fixture is the recipe on three workers.
type fixture struct {
	*testing.T
	cluster    *testcluster.Cluster
	rulesYAML  string
	proxyAddrs []string
	addWorker  func()
	// failedLogins counts the wrong passwords that reached the application.
	failedLogins atomic.Int64
}

func startRecipe(t *testing.T) *fixture {
	page, err := os.ReadFile("../../docs/login.md")
	testenv.RequireNoError(t, err)
	f := &fixture{T: t, cluster: testcluster.New(t), rulesYAML: string(regexp.MustCompile("(?s)```yaml\nrules:(.*?)```").FindSubmatch(page)[1])}
	userSource := string(regexp.MustCompile(`--user-from (\S+)\n`).FindSubmatch(page)[1])
	application := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var form struct {
			Password string `json:"password"`
		}
		if json.UnmarshalRead(r.Body, &form) != nil || form.Password != rightPassword {
			f.failedLogins.Add(1)
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	t.Cleanup(application.Close)
	server := f.cluster.AddServer(testenv.CreateDatabase(t))
	redis := testenv.StartRedis(t)
	f.addWorker = func() {
		proxyAddr := testenv.ReserveAddr(t)
		f.proxyAddrs = append(f.proxyAddrs, proxyAddr)
		// The long timeout keeps a busy test machine from looking like an outage of Redis.
		f.cluster.AddWorker(server.Addr, redis.URL, "--upstream", application.URL, "--proxy-listen", proxyAddr, "--user-from", userSource, "--strict-timeout", "10s")
	}
	for range 3 {
		f.addWorker()
	}
	f.cluster.SetRules(f.rulesYAML)
	return f
}

// logIn returns the application's status, or the reason for a refusal.
func (f *fixture) logIn(workerIndex int, user, password string) string {
	body := fmt.Sprintf(`{"username":%q,"password":%q}`, user, password)
	request, _ := http.NewRequestWithContext(f.Context(), http.MethodPost, "http://"+f.proxyAddrs[workerIndex%len(f.proxyAddrs)]+"/login", strings.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	var reply wire.Reply
	if response.StatusCode == http.StatusTooManyRequests && json.UnmarshalRead(response.Body, &reply) == nil {
		return string(reply.Reason)
	}
	return fmt.Sprint(response.StatusCode)
}

func (f *fixture) expectLogins(count int, user, password, expected string) {
	f.Helper()
	for i := range count {
		if actual := f.logIn(i, user, password); actual != expected {
			f.Fatalf("login %d of %s = %s, expected %s", i+1, user, actual, expected)
		}
	}
}

func (f *fixture) listBans(user string) []limiter.Ban {
	return testcluster.GetJSON[model.BanPage](f.cluster.Servers[0], "/bans?q="+user).Bans
}

// waitUntilBanned waits until a worker refuses user as banned, without an attempt that could start a ban there.
func (f *fixture) waitUntilBanned(worker *testcluster.Node, user string) {
	f.Helper()
	check := map[string]any{"user": user, "endpoint": "/login", "method": "POST", "peek": true}
	testenv.WaitUntil(f.T, worker.Name+" has the ban", func() bool {
		reply, err := testcluster.CallJSON[wire.Reply](worker, http.MethodPost, "/check", check)
		return err == nil && reply.Reason == limiter.Banned
	})
}

func TestRecipe_ProtectsALogin(t *testing.T) {
	f := startRecipe(t)
	f.expectLogins(4*attemptLimit, "pat", rightPassword, "200")

	var guesses sync.WaitGroup
	for i := range 100 {
		guesses.Go(func() { f.logIn(i, []string{"pat", "PAT"}[i%2], "guess") })
	}
	guesses.Wait()
	if actual := f.failedLogins.Load(); actual != attemptLimit {
		t.Fatalf("the application saw %d of 100 parallel guesses, expected %d", actual, attemptLimit)
	}
	bans := f.listBans("pat")
	if len(bans) != 1 || bans[0].Level != 1 || bans[0].Rule != "failed-logins" || bans[0].Expires.Sub(bans[0].Started) != 10*time.Minute {
		t.Fatalf("bans = %+v, expected one first ban of 10m", bans)
	}
	f.expectLogins(3, "sam", rightPassword, "200")

	f.cluster.Workers[0].Kill()
	f.cluster.Workers[0].Start()
	f.addWorker()
	f.cluster.WaitUntilHealthy()
	for _, worker := range f.cluster.Workers {
		f.waitUntilBanned(worker, "pat")
	}
	f.expectLogins(4, "pat", rightPassword, "banned")
	if page := f.cluster.Servers[0].GetConsolePage("/console/bans"); !strings.Contains(page, bans[0].ID) {
		t.Errorf("the console's page is %s, expected a button that lifts %s", page, bans[0].ID)
	}

	_, err := f.cluster.Servers[0].Call(http.MethodDelete, "/bans/"+bans[0].ID, nil)
	testenv.RequireNoError(t, err)
	f.expectLogins(4, "pat", rightPassword, "200")
	f.expectLogins(attemptLimit, "pat", "guess", "401")
	if _, err := f.cluster.Servers[0].Call(http.MethodDelete, "/bans/"+bans[0].ID, nil); err == nil || !strings.Contains(err.Error(), "404") {
		t.Errorf("error of lifting a lifted ban = %v, expected 404", err)
	}

	f.cluster.SetRules(strings.Replace(f.rulesYAML, "durations: [10m,", "durations: [1ms,", 1))
	f.expectLogins(1, "pat", "guess", "limit")
	testenv.WaitUntil(t, "another worker starts the second ban", func() bool { return f.logIn(1, "pat", "guess") == "banned" && len(f.listBans("pat")) == 1 })
	if ban := f.listBans("pat")[0]; ban.Level != 2 || ban.Expires.Sub(ban.Started) != time.Hour {
		t.Errorf("ban = %+v, expected a second ban of 1h", ban)
	}
}
