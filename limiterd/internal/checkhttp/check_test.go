package checkhttp

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/limiterd/internal/entrypoint"
	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

func TestCheck_AllowsThenRejects(t *testing.T) {
	check := startServer(t, twoPerKey, Config{}).url + "/check"
	if a := testclient.Post(t, check, `{}`).Expect(t, 200); a.Body != `{"allowed":true}` || a.Header.Get("RateLimit-Limit") != "" {
		t.Errorf("response = %+v, expected an admission without headers", a)
	}
	testclient.Post(t, check, `{"key":"k","cost":0}`).Expect(t, 200)
	testclient.Post(t, check, `{"key":"k","cost":3}`).Expect(t, 429, `"reason":"never_fits"`).ExpectHeaders(t, "Retry-After: ")
	testclient.Post(t, check, `{"key":"k"}`, "Content-Type: multipart/form-data; boundary=x").
		Expect(t, 200, `{"allowed":true,"rule":"two","scope":"key","limit":2,"remaining":1,"reset_seconds":3600}`).
		ExpectHeaders(t, "RateLimit-Limit: 2", "RateLimit-Remaining: 1", "RateLimit-Reset: 3600", "Content-Type: application/json")
	testclient.Post(t, check, `{"key":"k"}`).Expect(t, 200)
	refused := testclient.Post(t, check, `{"key":"k"}`).Expect(t, 429, `"error":"rate_limited","reason":"limit","rule":"two"`)
	wait := refused.ParseReply(t).RetryAfterSeconds
	if wait < 3500 || wait > 3600 {
		t.Errorf("retry_after_seconds = %d, expected 3500 to 3600", wait)
	}
	refused.ExpectHeaders(t, fmt.Sprint("Retry-After: ", wait), fmt.Sprint("RateLimit-Reset: ", wait), "RateLimit-Remaining: 0")
	testclient.Post(t, check, `{"key":"k","cost":0}`).Expect(t, 429)
}

func TestCheck_HeaderStyle(t *testing.T) {
	w := startServer(t, twoPerKey, Config{Headers: wire.IETFHeaders})
	testclient.Post(t, w.url+"/check", `{"key":"k"}`).ExpectHeaders(t, `RateLimit: "two";r=1;t=3600`, `RateLimit-Policy: "two";q=2;w=7200`, "RateLimit-Limit: ")
}

func TestCheck_InvalidRequestNamesCauseWithoutCharge(t *testing.T) {
	url := startServer(t, twoPerKey, Config{}).url
	for body, cause := range map[string]string{
		`{"key":"k"`:                   "not valid JSON",
		`{"key":"k","cost":-1}`:        "cost:",
		`{"key":"k","user":5}`:         "user:",
		`{"key":"k","tennant":"a"}`:    "tennant:",
		`{"key":"k","ip":"nowhere"}`:   "ip:",
		`{"key":"k","priority":"vip"}`: "priority:",
	} {
		testclient.Post(t, url+"/check", body).Expect(t, 400, `"error":"invalid_request"`, cause)
	}
	testclient.Post(t, url+"/check/batch", `{"checks":[{"key":"k"},{"ip":"nowhere"}]}`).Expect(t, 400, "checks[1].ip:")
	testclient.Post(t, url+"/check/batch", `{"together":true,"checks":[{"key":"k"},{"ip":"nowhere"}]}`).Expect(t, 400, "checks[1].ip:")
	testclient.Post(t, url+"/check", `{"key":"k"}`+strings.Repeat(" ", 8*wire.MaxBody)).Expect(t, 413, "body: too large")
	testclient.Post(t, url+"/check", `{"key":"k"}`, "X-Padding: "+strings.Repeat("x", 10*entrypoint.MaxHeaderBytes)).Expect(t, 431, "headers: too large")
	testclient.Get(t, url+"/check").Expect(t, 405).ExpectHeaders(t, "Allow: POST")
	testclient.Get(t, url+"/chek").Expect(t, 404, "/check")
	testclient.Post(t, url+"/check", `{"key":"k","cost":2}`).Expect(t, 200)
}

func TestBatch_SeparateAndTogether(t *testing.T) {
	url := startServer(t, twoPerKey, Config{}).url
	getVerdicts := func(body string) string {
		return strings.Join(regexp.MustCompile(`true|false`).FindAllString(testclient.Post(t, url+"/check/batch", body).Expect(t, 200).Body, -1), " ")
	}
	for _, step := range []struct{ body, expected string }{
		{`{"checks":[]}`, ""},
		{`{"checks":[{"key":"a"},{"key":"a"},{"key":"a"},{}]}`, "true true false true"},
		{`{"checks":[{"key":"b","cost":2},{"key":"a"}],"together":true}`, "false false"},
		{`{"checks":[{"key":"b"},{"key":"b"}],"together":true}`, "true true"},
		{`{"checks":[{"key":"b"}]}`, "false"},
	} {
		if actual := getVerdicts(step.body); actual != step.expected {
			t.Errorf("%s: actual %q, expected %q", step.body, actual, step.expected)
		}
	}
}
