package proxy

import (
	"bufio"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/identity"
	"github.com/weir-limiter/weir/limiterd/internal/testclient"
	"github.com/weir-limiter/weir/limiterd/internal/testllm"
)

const (
	chatPath   = "/v1/chat/completions"
	tokenLimit = 100_000
	tokenRules = `rules: [{id: tokens, scope: global, unit: tokens, algorithm: fixed_window, limit: 100000, window: 366d}]`
	// usageOf12 is a chat completion that used 12 tokens.
	usageOf12 = `{"choices":[],"usage":{"prompt_tokens":5,"completion_tokens":7}}`
)

// expectUsedTokens waits for the settlements.
func (p testProxy) expectUsedTokens(t *testing.T, expected int64) {
	t.Helper()
	p.stop()
	if actual := tokenLimit - p.peek(t, limiter.Request{}).Remaining; actual != expected {
		t.Errorf("used tokens = %d, expected %d", actual, expected)
	}
}

func TestJSONSource_LimitsByField(t *testing.T) {
	config := Config{Identity: identity.Config{User: identity.JSONField("email")}}
	url := startProxy(t, `rules: [{id: login, scope: user, limit: 1, window: 2h}]`, config, testclient.Echo).url
	const jsonType = "Content-Type: application/json"
	testclient.Post(t, url, `{"email": "ann"}`, jsonType).Expect(t, 200, `body={"email": "ann"} `)
	testclient.Post(t, url, `{"Email":"\u0061nn"}`, "Content-Type: text/plain").Expect(t, 429, `"rule":"login"`)
	testclient.Post(t, url, `{"email":"bob","email":"ann"}`, jsonType).Expect(t, 400, `"field":"user"`)
	testclient.Post(t, url, `{"email":"ann",}`, jsonType).Expect(t, 400, "not valid JSON")
	testclient.Post(t, url, "plain text").Expect(t, 200, "body=plain text ")
	testclient.Get(t, url, jsonType).Expect(t, 200)
}

func TestLLM_MetersCompressedResponses(t *testing.T) {
	for coding, newWriter := range map[string]func(io.Writer) io.WriteCloser{
		"gzip":    func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		"deflate": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
		"br":      func(w io.Writer) io.WriteCloser { return brotli.NewWriter(w) },
		"zstd": func(w io.Writer) io.WriteCloser {
			writer, _ := zstd.NewWriter(w)
			return writer
		},
	} {
		t.Run(coding, func(t *testing.T) {
			compressText := func(text string) string {
				var compressed strings.Builder
				writer := newWriter(&compressed)
				_, _ = io.WriteString(writer, text)
				_ = writer.Close()
				return compressed.String()
			}
			proxy := startProxy(t, tokenRules, Config{LLM: true}, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Encoding", coding)
				w.Header().Set("Accepted", r.Header.Get("Accept-Encoding"))
				if !r.URL.Query().Has("stream") {
					fmt.Fprint(w, compressText(usageOf12))
					return
				}
				w.Header().Set("Content-Type", "text/event-stream")
				fmt.Fprint(w, compressText("data: "+usageOf12+"\n\ndata: [DONE]\n\n"))
			})
			accept := "Accept-Encoding: compress, " + coding
			testclient.Post(t, proxy.url+chatPath, `{"model":"m"}`, accept).Expect(t, 200, compressText(usageOf12)).
				ExpectHeaders(t, "Content-Encoding: "+coding, "Accepted: "+coding)
			stream := testclient.Post(t, proxy.url+chatPath+"?stream", compressText(`{"model":"m","stream":true}`), accept, "Content-Encoding: "+coding)
			stream.ExpectHeaders(t, "Content-Encoding: ", "Accepted: identity")
			if stream.Body != "data: [DONE]\n\n" {
				t.Errorf("stream = %q, expected only [DONE]", stream.Body)
			}
			proxy.expectUsedTokens(t, 24)
		})
	}
}

// The upstream holds the stream open, so the words arrive only if the proxy does not buffer them.
func TestLLM_CutOffStreamIsChargedForSentOutput(t *testing.T) {
	const body = `{"model":"m","stream":true,"max_tokens":5000,"input":"` + testllm.HoldPrompt + `"}`
	const estimatedInput = 4
	for path, expectedInput := range map[string]int{chatPath: estimatedInput, "/v1/responses": estimatedInput, "/v1/messages": len(body)} {
		proxy := startProxy(t, tokenRules, Config{LLM: true}, new(testllm.Upstream).ServeHTTP)
		response, err := http.Post(proxy.url+path, "application/json", strings.NewReader(body))
		testenv.RequireNoError(t, err)
		readWords(t, response.Body, 2)
		if actual := tokenLimit - proxy.peek(t, limiter.Request{}).Remaining; actual != 5000+estimatedInput {
			t.Errorf("%s: reserved tokens = %d, expected %d", path, actual, 5000+estimatedInput)
		}
		response.Body.Close()
		testenv.WaitUntil(t, "the call is counted as an estimate", func() bool { return proxy.EstimatedCallCount() == 1 })
		proxy.expectUsedTokens(t, int64(expectedInput)+2)
	}
}

func readWords(t testing.TB, stream io.Reader, count int) {
	for lines := bufio.NewScanner(stream); count > 0; {
		if !lines.Scan() {
			t.Fatalf("the stream ended %d words early: %v", count, lines.Err())
		}
		count -= strings.Count(lines.Text(), testllm.Word)
	}
}

func TestLLM_ChargeFollowsOutcome(t *testing.T) {
	for name, c := range map[string]struct {
		respond  func(http.ResponseWriter)
		expected int64
	}{
		"client error": {func(w http.ResponseWriter) { w.WriteHeader(http.StatusBadRequest) }, 0},
		"no response":  {func(http.ResponseWriter) { panic(http.ErrAbortHandler) }, 0},
		"no usage":     {func(w http.ResponseWriter) { fmt.Fprint(w, `{"status":"queued","usage":null}`) }, 101},
		"large response": {func(w http.ResponseWriter) {
			fmt.Fprint(w, `{"data":[`, strings.Repeat(`{"usage":0.5},`, 50_000), `1],`, usageOf12[1:])
		}, 12},
		"Weir-Units": {func(w http.ResponseWriter) {
			w.Header().Set("Weir-Units", "tokens=40")
			fmt.Fprint(w, usageOf12)
		}, 40},
	} {
		t.Run(name, func(t *testing.T) {
			proxy := startProxy(t, tokenRules, Config{LLM: true}, func(w http.ResponseWriter, _ *http.Request) { c.respond(w) })
			testclient.Post(t, proxy.url+chatPath, `{"model":"m","max_tokens":100}`)
			testenv.WaitUntil(t, "the charge is corrected", func() bool { return tokenLimit-proxy.peek(t, limiter.Request{}).Remaining == c.expected })
			proxy.expectUsedTokens(t, c.expected)
		})
	}
}

func TestLLM_EstimateAboveLimitIsAdmitted(t *testing.T) {
	proxy := startProxy(t, tokenRules, Config{LLM: true}, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, usageOf12) })
	testclient.Post(t, proxy.url+chatPath, `{"model":"m","max_tokens":900000}`).Expect(t, 200)
	proxy.expectUsedTokens(t, 12)
}

func TestLLM_BadBodyCountsAsRequest(t *testing.T) {
	const rules = `rules: [{id: two, scope: global, limit: 2, window: 2h, response: {status: 402}}]`
	url := startProxy(t, rules, Config{LLM: true}, func(http.ResponseWriter, *http.Request) { t.Error("a bad body reached the upstream") }).url
	testclient.Post(t, url+chatPath, `{"model":`).Expect(t, 400, `{"error":{"message":"body: not valid JSON`)
	testclient.Post(t, url+"/v1/messages", `{}`).Expect(t, 400, `"type":"error"`, "model: must be")
	testclient.Post(t, url+chatPath, `{"model":`).Expect(t, 402, `"code":"rate_limit_exceeded"`).
		ExpectHeaders(t, "X-Should-Retry: false", "X-Ratelimit-Limit-Requests: 2", "X-Ratelimit-Remaining-Requests: 0")
	testclient.Get(t, url+"/v1/models", "Anthropic-Version: 2023-06-01").Expect(t, 402, `"type":"rate_limit_error"`).
		ExpectHeaders(t, "Anthropic-Ratelimit-Requests-Limit: 2")
}

// BenchmarkTimeToFirstToken reports percentiles of the time from sending a chat request to reading its first word.
func BenchmarkTimeToFirstToken(b *testing.B) {
	const rules = `rules:
  - {id: requests, scope: global, limit: 1e12, window: 1m}
  - {id: tokens, scope: global, per: model, unit: tokens, limit: 1e12, window: 1m}
  - {id: streams, scope: global, algorithm: concurrency, limit: 100, window: 10m}
  - {id: budget, scope: global, algorithm: fixed_window, window: month, unit: tokens, limit: 1e15, costs: [{match: {model: "*"}, weights: {input_tokens: 3, output_tokens: 15}}]}`
	upstream := httptest.NewServer(new(testllm.Upstream))
	defer upstream.Close()
	for _, promptKiB := range []int{1, 400} {
		body := `{"model":"m","stream":true,"messages":[{"role":"user","content":"` + strings.Repeat("xyz ", promptKiB<<8) + `"}]}`
		for _, route := range []struct{ name, url string }{
			{"direct", upstream.URL},
			{"proxy", startServer(b, rules, Config{}, upstream.URL).url},
			{"llm", startServer(b, rules, Config{LLM: true}, upstream.URL).url},
		} {
			b.Run(fmt.Sprintf("%dKiB/%s", promptKiB, route.name), func(b *testing.B) {
				var durations []time.Duration
				for b.Loop() {
					startedAt := time.Now()
					response, err := http.Post(route.url+chatPath, "application/json", strings.NewReader(body))
					testenv.RequireNoError(b, err)
					readWords(b, response.Body, 1)
					durations = append(durations, time.Since(startedAt))
					_, _ = io.Copy(io.Discard, response.Body)
					response.Body.Close()
				}
				slices.Sort(durations)
				b.ReportMetric(float64(durations[len(durations)/2].Microseconds()), "p50-µs")
				b.ReportMetric(float64(durations[len(durations)*99/100].Microseconds()), "p99-µs")
			})
		}
	}
}
