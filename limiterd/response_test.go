package limiterd

import (
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/limiterd/internal/testclient"
	"github.com/weir-limiter/weir/rule"
)

const responseRules = `rules:
  - id: quota
    scope: key
    limit: 1
    window: 100d
    response:
      status: 402
      headers: {Link: "<https://example.com/upgrade?rule={{rule}}>"}
      content_type: application/problem+json
      body: '{"code":"quota","limit":{{limit}},"retry_in":{{retry_after}}}'
  - id: maintenance
    scope: global
    match: {endpoint: /closed}
    limit: 0
    window: 1h
    response: {status: 503, content_type: text/html, body: "<p>Fermé: $uri 100%</p>\n<p>{{reason}}</p>\n"}
  - {id: forbidden, scope: global, match: {endpoint: /forbidden}, limit: 0, window: 1h, response: {status: 403}}
  - {id: plain, scope: global, match: {endpoint: /plain}, limit: 0, window: 1h}`

func TestFrontends_SendCustomResponse(t *testing.T) {
	options := parseFlags(t, "--response-body", "{{rule}} says no", "--response-header", "X-Help=a=b; c, d").Options
	for _, frontend := range frontends {
		t.Run(frontend.name, func(t *testing.T) {
			url := frontend.start(t, responseRules, options, testclient.StartUpstream(t, testclient.Echo)).url
			testclient.Get(t, url, "X-API-Key: k").Expect(t, 200).ExpectHeaders(t, "Link: ")

			rejected := testclient.Post(t, url+"/a?b=c", "hello", "X-API-Key: k", "Origin: https://app.example.com")
			rejected.Expect(t, 402, `{"code":"quota","limit":1,"retry_in":`+rejected.Header.Get("Retry-After")+"}").ExpectHeaders(t,
				"Link: <https://example.com/upgrade?rule=quota>", "Content-Type: application/problem+json",
				"RateLimit-Limit: 1", "RateLimit-Remaining: 0", "Access-Control-Allow-Origin: *", "X-Help: ")
			exposed := strings.Join(rejected.Header.Values("Access-Control-Expose-Headers"), ", ")
			if !strings.Contains(exposed, "Link") || !strings.Contains(exposed, "Retry-After") {
				t.Errorf("exposed headers = %q, expected Link and Retry-After", exposed)
			}

			testclient.Get(t, url+"/closed").Expect(t, 503, "<p>Fermé: $uri 100%</p>\n<p>never_fits</p>\n").ExpectHeaders(t, "Content-Type: text/html")
			testclient.Send(t, http.MethodHead, url+"/closed", "").Expect(t, 503)
			if reply := testclient.Get(t, url+"/forbidden").Expect(t, 403).ParseReply(t); reply.Rule != "forbidden" || reply.Response != nil {
				t.Errorf("body without a custom one = %+v, expected the standard body", reply)
			}
			testclient.Get(t, url+"/plain").Expect(t, 429, "plain says no").ExpectHeaders(t, "X-Help: a=b; c, d", "Content-Type: text/plain; charset=utf-8")
		})
	}
}

func TestCheck_RejectionHasRenderedResponse(t *testing.T) {
	url := startWorker(t, responseRules, Config{}).URL() + "/check"
	actual := testclient.Post(t, url, `{"endpoint":"/closed"}`).Expect(t, 429, `"rule":"maintenance"`).ParseReply(t).Response
	expected := &rule.Response{Status: 503, ContentType: "text/html", Body: "<p>Fermé: $uri 100%</p>\n<p>never_fits</p>\n"}
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("response = %+v, expected %+v", actual, expected)
	}
	if actual := testclient.Post(t, url, `{"endpoint":"/plain"}`).Expect(t, 429).ParseReply(t).Response; actual != nil {
		t.Errorf("response of a rule without one = %+v, expected none", actual)
	}
}
