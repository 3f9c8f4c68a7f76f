package limiterd

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiterd/internal/testclient"
	"github.com/weir-limiter/weir/limiterd/internal/testllm"
	"github.com/weir-limiter/weir/rule/rulefile"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/server/servertest"
)

// Every rule applies to every call. Each override makes one of them the first to reject, for one tenant of clients.js.
const llmRules = `rules:
  - {id: requests, scope: tenant, limit: 1000, window: 300d, overrides: [{match: {tenant: "*-requests"}, limit: 3}]}
  - {id: retry, scope: tenant, match: {tenant: "*-retry"}, limit: 1, window: 2s}
  - {id: streams, scope: tenant, algorithm: concurrency, limit: 100, window: 1h, overrides: [{match: {tenant: "*-streams"}, limit: 2}]}
  - id: tokens
    scope: tenant
    per: [tenant, model]
    unit: tokens
    algorithm: fixed_window
    limit: 100000
    window: 366d
    overrides: [{match: {tenant: "*-tokens"}, limit: 330}]
  - id: budget
    scope: tenant
    unit: tokens
    algorithm: fixed_window
    limit: 1000000
    window: month
    costs: [{match: {model: large}, weights: {input_tokens: 3, output_tokens: 15}}]
    overrides: [{match: {tenant: "*-budget"}, limit: 3000}]`

const llmClientsDirectory = "testdata/llm"

func requireLLMClients(t *testing.T) {
	testenv.SkipIfShort(t)
	if _, err := os.Stat(llmClientsDirectory + "/node_modules"); err != nil {
		testenv.SkipUnavailable(t, "the LLM clients are not installed: run make limiterd/testdata/llm/node_modules")
	}
}

func runLLMClients(t *testing.T, args ...string) (output string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, "node", args...)
	command.Dir = llmClientsDirectory
	content, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("node: %v\n%s", err, content)
	}
	return string(content)
}

// priceBill applies the weights of the model large.
func priceBill(bill testllm.Bill) int64 { return 3*bill.Input + 15*bill.Output }

// expectCharges waits until the tenant's settlements have brought the rule budget to the upstream's bill.
// It returns what the tenant has used of each rule.
func expectCharges(t *testing.T, worker testWorker, tenant string, bill testllm.Bill) map[string]int64 {
	t.Helper()
	request := limiter.Request{Tenant: tenant, Attributes: []limiter.Attribute{{Name: "model", Value: "large"}}}
	used := map[string]int64{}
	expected := priceBill(bill)
	testenv.WaitUntil(t, fmt.Sprintf("%s has used %d of its budget, for %+v", tenant, expected, bill), func() bool {
		explanation, err := worker.limiter.Explain(t.Context(), request)
		testenv.RequireNoError(t, err)
		for _, verdict := range explanation.Rules {
			used[verdict.Rule] = verdict.Limit - verdict.Remaining
		}
		return used["streams"] == 0 && used["budget"] == expected
	})
	return used
}

func TestLLM_OfficialClients(t *testing.T) {
	requireLLMClients(t)
	upstream := new(testllm.Upstream)
	server := servertest.Start(t)
	admin := server.NewClient(t, servertest.AdminToken)
	rules, err := rulefile.Parse("rules.yaml", []byte(llmRules))
	testenv.RequireNoError(t, err)
	body, err := json.Marshal(map[string]any{"rules": rules})
	testenv.RequireNoError(t, err)
	admin.Expect(200, "PUT /rules", string(body))
	// The timeouts keep a busy machine from degrading a check.
	worker := startWorker(t, "", parseFlags(t, "--server", server.URL, "--token", servertest.WorkerToken, "--listen", anyPort,
		"--redis", testenv.StartRedis(t).URL, "--store-timeout", "30s", "--strict-timeout", "30s",
		"--llm", "--upstream", "http://"+testclient.StartUpstream(t, upstream.ServeHTTP), "--proxy-listen", anyPort, "--tenant-from", "client-header:X-Tenant"))
	testenv.WaitUntil(t, "the worker has rules", worker.Ready)
	runLLMClients(t, "clients.js", worker.ProxyURL())
	bills := upstream.ListBills()
	if len(bills) != 9 {
		t.Errorf("billed tenants = %v, expected 9", bills)
	}
	for tenant, bill := range bills {
		if actual := expectCharges(t, worker, tenant, bill)["tokens"]; actual != bill.Input+bill.Output {
			t.Errorf("%s: tokens used = %d, expected %d", tenant, actual, bill.Input+bill.Output)
		}
	}

	worker.stop() // which delivers its last usage report
	for tenant, bill := range bills {
		actual := map[string]int64{}
		for _, row := range servertest.Decode[model.UsagePage](admin.Expect(200, "GET /usage?tenant="+tenant, "")).Usage {
			actual[row.Rule] += row.Cost
		}
		if actual["tokens"] != bill.Input+bill.Output || actual["budget"] != priceBill(bill) {
			t.Errorf("%s: usage = %v, expected %d tokens and a budget of %d", tenant, actual, bill.Input+bill.Output, priceBill(bill))
		}
	}
}

func TestLLM_Recipe(t *testing.T) {
	requireLLMClients(t)
	page, err := os.ReadFile("../docs/llm.md")
	testenv.RequireNoError(t, err)
	blocks := map[string]string{}
	for _, match := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		blocks[match[1]] = match[2]
	}
	upstream := new(testllm.Upstream)
	command := strings.NewReplacer(
		"\\\n", "", "rules.yaml", writeRulesFile(t, blocks["yaml"]), "127.0.0.1:8000", anyPort,
	).Replace(blocks["sh"])
	config := parseFlags(t, append(strings.Fields(command)[1:], "--listen", anyPort)...)
	config.Upstream = "http://" + testclient.StartUpstream(t, upstream.ServeHTTP)
	worker := startWorker(t, "", config)

	t.Setenv("OPENAI_API_KEY", "test-key")
	script := strings.ReplaceAll(blocks["js"], "http://127.0.0.1:8000", worker.ProxyURL())
	if script == blocks["js"] {
		t.Fatal("the script does not use http://127.0.0.1:8000, so it can't be pointed at the proxy")
	}
	expected := strings.Repeat(testllm.Word, testllm.OutputTokens) + "\n429 rate_limit_exceeded\n"
	if actual := runLLMClients(t, "--input-type=module", "--eval", script); actual != expected {
		t.Errorf("output = %q, expected %q", actual, expected)
	}
	expectCharges(t, worker, "acme", upstream.ListBills()["acme"])
}
