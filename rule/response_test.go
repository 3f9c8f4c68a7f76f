package rule

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

func TestResponse_RenderFillsPlaceholdersAndDefaults(t *testing.T) {
	values := ResponseValues{RetryAfterSeconds: 7, ResetSeconds: 8, Limit: 100, Remaining: 2, Rule: "a.b", Reason: "limit", Scope: ScopeKey}
	for _, c := range []struct{ template, expected Response }{
		{Response{Body: `{"in":{{retry_after}}}`}, Response{Status: 429, ContentType: "application/json", Body: `{"in":7}`}},
		{
			Response{Status: 402, Body: "{{ limit }} {{remaining}} {{reset}} {{rule}} {{scope}} {{reason}} {x} {{"},
			Response{Status: 402, ContentType: "text/plain; charset=utf-8", Body: "100 2 8 a.b key limit {x} {{"},
		},
		{
			Response{Headers: map[string]string{"Link": "</plans?rule={{rule}}>"}},
			Response{Status: 429, ContentType: "application/json", Headers: map[string]string{"Link": "</plans?rule=a.b>"}},
		},
	} {
		before := formatJSON(c.template)
		if actual := c.template.Render(values); !reflect.DeepEqual(actual, c.expected) {
			t.Errorf("Render = %+v, expected %+v", actual, c.expected)
		}
		if after := formatJSON(c.template); after != before {
			t.Errorf("template after Render = %s, expected %s", after, before)
		}
	}
}

func parseRuleWithResponse(response string) (Rule, error) {
	var r Rule
	if err := json.Unmarshal([]byte(`{"id":"a","scope":"key","limit":1,"window":"1m","response":`+response+`}`), &r); err != nil {
		return r, err
	}
	return r.Normalize(nil)
}

func TestResponse_InvalidFieldIsNamed(t *testing.T) {
	for response, expected := range map[string]string{
		`{"status":200}`:            "response.status: 200 is out of range",
		`{"code":402}`:              "response.code: unknown field",
		`{"body":{"a":1}}`:          "response.body: expected",
		`{"body":"{{retry_afer}}"}`: `"retry_after"`,
		`{"body":"` + strings.Repeat("x", 4097) + `"}`:          "4096",
		`{"content_type":"json","body":"1"}`:                    "not a media type",
		`{"content_type":"text/html"}`:                          "no effect without body",
		`{"content_type":"application/json","body":"{{rule}}"}`: "not valid JSON",
		`{"headers":{"a b":"c"}}`:                               "not a header name",
		`{"headers":{"A":"b\r\nC: d"}}`:                         "response.headers.A: holds a control character",
		`{"headers":{"content-length":"1"}}`:                    "sets this header itself",
		`{"headers":{"A":"1","a":"2"}}`:                         "given twice",
		`{"headers":{"A":"{{tenant}}"}}`:                        "{{tenant}} is unknown",
	} {
		if _, err := parseRuleWithResponse(response); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("error for %.60s = %v, expected it to contain %q", response, err, expected)
		}
	}
}

func FuzzResponse_NormalizeIsIdempotent(f *testing.F) {
	f.Add(`{}`)
	f.Add(`{"status":402,"headers":{"link":" {{rule}} "},"content_type":"application/problem+json","body":"[{{limit}}]"}`)
	f.Fuzz(func(t *testing.T, response string) {
		r, err := parseRuleWithResponse(response)
		if err != nil {
			return
		}
		if again, err := r.Normalize(nil); err != nil || !again.Equal(r) {
			t.Errorf("second Normalize = %+v, %v, expected %+v", again.Response, err, r.Response)
		}
	})
}
