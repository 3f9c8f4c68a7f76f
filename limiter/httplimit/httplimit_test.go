package httplimit

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/guard"
	"github.com/weir-limiter/weir/rule"
)

func newLimiter(t testing.TB, rules ...rule.Rule) *limiter.Limiter {
	l := limiter.New(limiter.Config{})
	t.Cleanup(func() { _ = l.Close(context.Background()) })
	if err := l.SetRules(rules...); err != nil {
		t.Fatal(err)
	}
	return l
}

func getStatus(h http.Handler, path string, headers http.Header) int {
	request := httptest.NewRequest(http.MethodGet, path, nil)
	response := httptest.NewRecorder()
	request.Header = headers
	h.ServeHTTP(response, request)
	return response.Code
}

var (
	onePerKey    = rule.Rule{ID: "one", Scope: rule.ScopeKey, Limit: 1, Window: "1h"}
	emptyHandler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
)

func TestMiddleware_ChargesBothKeys(t *testing.T) {
	h := Middleware(newLimiter(t, onePerKey), Options{})(emptyHandler)
	for i, expected := range []int{200, 429} {
		if actual := getStatus(h, "/", http.Header{"Authorization": {fmt.Sprint("Bearer other", i)}, "X-Api-Key": {"real"}}); actual != expected {
			t.Errorf("request %d: actual %d, expected %d", i, actual, expected)
		}
	}
}

func TestMiddleware_PanicFreesSlotAndRefunds(t *testing.T) {
	slot := rule.Rule{ID: "slot", Scope: rule.ScopeGlobal, Limit: 1, Window: "1h", Algorithm: rule.Concurrency}
	router := chi.NewRouter()
	router.Use(middleware.Recoverer, Middleware(newLimiter(t, onePerKey, slot), Options{}))
	router.Get("/broken", func(http.ResponseWriter, *http.Request) { panic("a bug") })
	router.Get("/", emptyHandler)
	key := http.Header{"X-Api-Key": {"k"}}
	if actual := fmt.Sprint(getStatus(router, "/broken", key), getStatus(router, "/", key), getStatus(router, "/", key)); actual != "500 200 429" {
		t.Errorf("statuses = %s, expected 500 200 429", actual)
	}
}

func TestMiddleware_EndedRequestDoesNotAffectNext(t *testing.T) {
	l := newLimiter(t, rule.Rule{ID: "plan", Scope: rule.ScopeGlobal, Limit: 100, Window: "300d"})
	var previousCtx context.Context
	var previousWriter http.ResponseWriter
	h := Middleware(l, Options{})(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if previousCtx != nil {
			guard.SetCost(previousCtx, 50)
			previousWriter.WriteHeader(http.StatusServiceUnavailable)
		}
		previousCtx = r.Context()
		previousWriter = w
	}))
	for range 3 {
		getStatus(h, "/", nil)
	}
	if actual, err := l.Check(t.Context(), limiter.Request{Peek: true}); actual.Remaining != 97 {
		t.Errorf("remaining = %d, %v, expected 97", actual.Remaining, err)
	}
}

func TestMiddleware_CustomRefuse(t *testing.T) {
	h := Middleware(newLimiter(t, rule.Rule{ID: "closed", Scope: rule.ScopeGlobal, Window: "1h"}), Options{
		Refuse: func(w http.ResponseWriter, _ *http.Request, _ limiter.Decision) {
			w.WriteHeader(http.StatusPaymentRequired)
		},
	})(emptyHandler)
	if actual := getStatus(h, "/", nil); actual != http.StatusPaymentRequired {
		t.Errorf("status = %d, expected 402", actual)
	}
}

func TestMiddleware_DescribeMaySetHost(t *testing.T) {
	perHost := rule.Rule{ID: "host", Scope: rule.ScopeRoute, Match: rule.Match{"host": {"own"}}, Window: "1h"}
	h := Middleware(newLimiter(t, perHost), Options{Describe: func(_ *http.Request, r *limiter.Request) {
		r.Attributes = append(r.Attributes, limiter.Attribute{Name: "host", Value: "own"})
	}})(emptyHandler)
	if actual := getStatus(h, "/", nil); actual != http.StatusTooManyRequests {
		t.Errorf("status = %d, expected 429", actual)
	}
}

func TestMiddleware_KeepsOuterCORSPolicy(t *testing.T) {
	const origin = "https://app.example"
	h := Middleware(newLimiter(t, rule.Rule{ID: "closed", Scope: rule.ScopeGlobal, Window: "1h"}), Options{})(emptyHandler)
	request := httptest.NewRequest(http.MethodGet, "/", nil)
	request.Header.Set("Origin", origin)
	response := httptest.NewRecorder()
	response.Header().Set("Access-Control-Allow-Origin", origin)
	h.ServeHTTP(response, request)
	header := response.Header()
	if header.Get("Access-Control-Allow-Origin") != origin || !strings.Contains(header.Get("Access-Control-Expose-Headers"), "Retry-After") {
		t.Errorf("headers = %v, expected the origin %s and Retry-After exposed", header, origin)
	}
}

func TestEmbedding_LinksOnlyRequiredModules(t *testing.T) {
	testenv.SkipIfShort(t)
	root, _ := filepath.Abs("../..")
	dir := t.TempDir()
	for from, to := range map[string]string{"testdata/embedded/main.go": "main.go", "../../go.mod": "go.mod", "../../go.sum": "go.sum"} {
		text, err := os.ReadFile(from)
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, to), text, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	runCommand := func(name string, args ...string) string {
		command := exec.Command(name, args...)
		command.Dir = dir
		output, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%s %v: %v\n%s", name, args, err, output)
		}
		return string(output)
	}
	const weir = "github.com/weir-limiter/weir"
	runCommand("go", "mod", "edit", "-module=example.com/embedded", "-require="+weir+"@v0.0.0", "-replace="+weir+"="+root)
	runCommand("go", "build", "-o", "embedded")
	if output := runCommand(filepath.Join(dir, "embedded")); output != "200\n429\n" {
		t.Errorf("output = %q, expected 200 and 429", output)
	}
	linked := runCommand("go", "version", "-m", "embedded")
	if forbidden := regexp.MustCompile(`jackc|sqlite|a-h/templ|grpc|fasthttp|prometheus`).FindAllString(linked, -1); forbidden != nil || !regexp.MustCompile(`go-redis`).MatchString(linked) {
		t.Errorf("linked %v, expected none of these, and go-redis:\n%s", forbidden, linked)
	}
}

// newAdmissionCall returns a function that passes one request through the middleware.
func newAdmissionCall(t testing.TB) func() {
	h := Middleware(newLimiter(t, rule.Rule{ID: "high", Scope: rule.ScopeIP, Limit: 1e9, Window: "1s"}), Options{})(emptyHandler)
	request := httptest.NewRequest(http.MethodGet, "/v1/search", nil)
	response := httptest.NewRecorder()
	return func() {
		clear(response.Header())
		h.ServeHTTP(response, request)
	}
}

func BenchmarkMiddleware(b *testing.B) {
	admit := newAdmissionCall(b)
	b.ReportAllocs()
	for b.Loop() {
		admit()
	}
}
