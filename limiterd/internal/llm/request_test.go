package llm

import (
	"encoding/json/jsontext"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/jsonutil"
	"github.com/weir-limiter/weir/limiter"
)

func TestFindAPI_MatchesEveryInterpretation(t *testing.T) {
	for target, expected := range map[string]API{
		"/v1/chat/completions": chatAPI, "/openai/deployments/a/chat/completions?api-version=1": chatAPI,
		"/V1/Chat/%43ompletions/": chatAPI, "/v1/chat/completions;a": chatAPI, "/v1/embeddings/a/..": embeddingsAPI,
		"/v1/responses": responsesAPI, "/v1/responses/compact": responsesAPI, "/v1//messages?beta=true": messagesAPI,
		"/v1/responses/input_tokens": 0, "/v1/messages/count_tokens": 0, "/v1/threads/a/messages": 0, "/v1/models": 0,
	} {
		if actual := FindAPI("POST", target); actual != expected {
			t.Errorf("FindAPI(%q) = %d, expected %d", target, actual, expected)
		}
	}
	if actual := FindAPI("GET", "/v1/chat/completions"); actual != 0 {
		t.Errorf("FindAPI of a GET = %d, expected 0", actual)
	}
}

func TestParseCall_EstimatesTokens(t *testing.T) {
	text := strings.Repeat("abc ", 1000)
	for _, c := range []struct {
		api           API
		fields        string
		input, output int64
	}{
		{chatAPI, `"messages":[{"role":"user","content":"` + text + `"}]`, 1000, defaultOutputTokens},
		{chatAPI, `"max_completion_tokens":1e2,"n":3`, 1, 300},
		{chatAPI, `"max_tokens":-1,"n":null`, 1, defaultOutputTokens},
		{chatAPI, `"max_tokens":1e999,"n":1e999`, 1, maxCount * maxCount},
		{responsesAPI, `"input":"\u4f60\u597d\u4f60\u597d","max_output_tokens":7`, 3, 7},
		{embeddingsAPI, `"input":[[1,2,3],[4]],"dimensions":256`, 4, 0},
		{messagesAPI, `"messages":[{"source":{"data":"` + strings.Repeat("A", 100_000) + `"}}],"max_tokens":1`, attachmentTokens, 1},
		{messagesAPI, `"messages":[{"source":{"data":"` + text + text + `"}}],"max_tokens":1`, 2000, 1},
	} {
		call, _, err := ParseCall(c.api, []byte(`{"model":"m",`+c.fields+`}`))
		if err != nil {
			t.Fatalf("%.60s: %v", c.fields, err)
		}
		if expected := (tokenCounts{uncachedInput: c.input, output: c.output}); call.estimate != expected {
			t.Errorf("estimate of %.60s = %+v, expected %+v", c.fields, call.estimate, expected)
		}
	}
}

func TestParseCall_RequestsUsage(t *testing.T) {
	for fields, expected := range map[string]string{
		`"stream":false`: "",
		`"stream":true,"stream_options":{"include_usage":true}`:        "",
		`"stream":true, "seed":9007199254740993 `:                      `"stream":true, "seed":9007199254740993 ,"stream_options":{"include_usage":true}`,
		`"stream_options": null,"stream":true`:                         `"stream_options": {"include_usage":true},"stream":true`,
		`"stream":true,"stream_options":{"a":1,"include_usage":false}`: `"stream":true,"stream_options":{"a":1,"include_usage":true}`,
	} {
		if expected != "" {
			expected = `{"model":"m",` + expected + "}"
		}
		call, actual, err := ParseCall(chatAPI, []byte(`{"model":"m",`+fields+"}"))
		if err != nil || string(actual) != expected || call.hidesUsage != (expected != "") {
			t.Errorf("body for %s = %s, %v, expected %s", fields, actual, err, expected)
		}
	}
}

func TestParseCall_RejectsAmbiguousFields(t *testing.T) {
	for body, expected := range map[string]string{
		``: "body", `[]`: "body", `{}`: "model", `{"model":["a"]}`: "model",
		`{"model":"` + strings.Repeat("a", maxModelBytes+1) + `"}`:                                  "model",
		`{"model":"small","mod\u0065l":"large"}`:                                                    "model",
		`{"model":"small","Model":"large"}`:                                                         "model",
		`{"model":"a","stream":"true"}`:                                                             "stream",
		`{"model":"a","max_tokens":"9"}`:                                                            "max_tokens",
		`{"model":"a","stream":true,"stream_options":{"include_usage":true,"include_usage":false}}`: "stream_options",
		`{"model":"a","stream":true,"stream_options":{"include_usage":true,"Include_Usage":false}}`: "stream_options",
	} {
		if _, _, err := ParseCall(chatAPI, []byte(body)); err == nil || err.Field != expected {
			t.Errorf("error for %.80s = %v, expected one about %s", body, err, expected)
		}
	}
}

func TestParseCall_RejectsInvalidSyntax(t *testing.T) {
	for _, body := range []string{
		`text`, `{"model":"m"`, `{"model":"m"} {}`, `{"model":"m","input":}`, `{"model":"m","input"}`, `{"model":"m","input":["a",]}`,
		`{"model":"m","input":"\x"}`, `{"model":"m","input":[{"a"}]}`, `{"model":"m","n":01}`,
	} {
		if _, _, err := ParseCall(chatAPI, []byte(body)); err == nil || !strings.Contains(err.Problem, "not valid JSON") {
			t.Errorf("error for %s = %v, expected one about its syntax", body, err)
		}
	}
}

func FuzzParseCall(f *testing.F) {
	f.Add([]byte(`{"model":"m","stream":true,"stream_options":{},"n":2,"messages":[{"content":"\u00e9"}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		call, rewritten, err := ParseCall(chatAPI, body)
		if err != nil {
			return
		}
		if !jsontext.Value(body).IsValid(jsonutil.Lenient) {
			t.Fatalf("%q was accepted, expected an error for its syntax", body)
		}
		var request limiter.Request
		call.Describe(&request)
		if err := request.Units.Validate(); err != nil {
			t.Errorf("units = %v: %v", request.Units, err)
		}
		if rewritten == nil {
			return
		}
		if _, again, err := ParseCall(chatAPI, rewritten); err != nil || again != nil {
			t.Errorf("rewriting %s again = %s, %v, expected no change", rewritten, again, err)
		}
	})
}
