package stats

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func TestSamples_ExplainableWithoutKey(t *testing.T) {
	const key = "sk_live_0123456789abcdef"
	f := newFixture(t, rule.Rule{ID: "key", Scope: rule.ScopeKey, Per: []string{"key", "endpoint", "model"}, Limit: 1, Window: "1h"})
	f.sendChecks(2, limiter.Request{Key: key, Endpoint: "/a%2541%3f", RequestID: "r-7", Attributes: []limiter.Attribute{{Name: "model", Value: "large"}}})
	var samples []protocol.Sample
	encoded, _ := json.Marshal(f.collectSamples())
	if err := json.Unmarshal(encoded, &samples); err != nil || len(samples) != 2 || strings.Contains(string(encoded), key[4:20]) {
		t.Fatalf("samples = %s, %v, expected 2 without the key", encoded, err)
	}
	sample := samples[1]
	if sample.MaskedKey != rule.MaskKey(key) || sample.RequestID != "r-7" || sample.Weight != 1 || !strings.HasPrefix(sample.Subject, sample.MaskedKey) {
		t.Errorf("sample = %+v, expected the masked key, request id r-7 and weight 1", sample)
	}
	if explanation, err := f.limiter.Explain(t.Context(), sample.Request); err != nil || explanation.Decision.Allowed {
		t.Errorf("Explain = %+v, %v, expected a refusal by the sampled counter", explanation, err)
	}
}

func TestSamples_AndQuotaReadingsAreRedacted(t *testing.T) {
	const secret = "0123456789-SECRET-0123456789"
	quota := newTenantRule("quota", 2)
	quota.Per = []string{"tenant", "endpoint", "session_id", "referer"}
	f := newFixture(t, quota)
	f.sendChecks(2, limiter.Request{Tenant: "acme", Endpoint: "/cart;jsessionid=" + secret, Attributes: []limiter.Attribute{
		{Name: "session_id", Value: secret},
		{Name: "referer", Value: "https://example.org/a?code=" + secret},
		{Name: "jwt", Value: secret},
		{Name: "unused", Value: secret},
	}})
	samples := append(f.collectSamples(), f.TakeQuotaReadings(time.Now())...)
	if len(samples) != 3 {
		t.Fatalf("samples = %+v, expected 2 decisions and 1 reading", samples)
	}
	expectedSubject := "acme / /cart / " + rule.MaskKey(secret) + " / https://example.org/a"
	expectedAttributes := []limiter.Attribute{{Name: "session_id", Value: testSecret.Fingerprint(secret)}, {Name: "referer", Value: "https://example.org/a"}}
	for _, sample := range samples {
		if sample.Subject != expectedSubject || sample.Request.Endpoint != "/cart" || !slices.Equal(sample.Request.Attributes, expectedAttributes) {
			t.Errorf("sample = %+v, expected subject %q, endpoint /cart and attributes %v", sample, expectedSubject, expectedAttributes)
		}
	}
}

func TestSamples_HeavyTrafficKeepsHeavyAndRareSubjects(t *testing.T) {
	const heavyCount, rareAddress = 30_000, "203.0.113.9"
	f := newFixture(t, newTenantRule("plan", 1), rule.Rule{ID: "login", Scope: rule.ScopeIP, Limit: 0, Window: "1h"})
	for i := range heavyCount {
		f.sendChecks(1, limiter.Request{Tenant: "heavy"})
		f.sendChecks(2, limiter.Request{Tenant: fmt.Sprint(i)})
	}
	f.sendChecks(1, limiter.Request{IP: rareAddress})
	samples := f.collectSamples()
	refusalCount := 0
	weights := map[string]float64{}
	for _, sample := range samples {
		if sample.Outcome.Refused() {
			refusalCount++
			weights[sample.Subject] += sample.Weight
		}
	}
	if len(samples) > protocol.MaxSamples || refusalCount < 2*len(samples)/3 {
		t.Errorf("%d refusals in %d samples, expected two thirds of at most %d", refusalCount, len(samples), protocol.MaxSamples)
	}
	if math.Abs(weights["heavy"]-heavyCount) > 12_000 || weights[rareAddress] != 1 {
		t.Errorf("weights = %.0f and %.0f, expected about %d and exactly 1", weights["heavy"], weights[rareAddress], heavyCount)
	}
}

func TestSamples_LongestTextFitsInMessage(t *testing.T) {
	const checkCount = samplesPerStride // each is sampled, so the weights sum exactly
	const tenantBytes = 4000
	ruleID := strings.Repeat("r", rule.MaxNameBytes)
	f := newFixture(t, newTenantRule(ruleID, 0))
	for i := range checkCount {
		f.sendChecks(1, limiter.Request{Tenant: fmt.Sprint(i, strings.Repeat("<", tenantBytes))})
	}
	samples := f.collectSamples()
	var weight float64
	for _, sample := range samples {
		weight += sample.Weight
	}
	if len(samples) > maxSelectedBytes/tenantBytes || math.Round(weight) != checkCount {
		t.Errorf("%d samples weigh %v, expected at most %d that weigh %d", len(samples), weight, maxSelectedBytes/tenantBytes, checkCount)
	}
	longestCount := protocol.Count{At: math.MaxInt32, Series: ruleID, Class: protocol.ClassCount - 1, N: math.MaxInt64}
	longestUsage := protocol.UsageRow{Hour: math.MaxInt32, Tenant: strings.Repeat("<", protocol.MaxNameBytes), Rule: ruleID, Cost: -protocol.MaxCost}
	encoded, err := json.Marshal(protocol.WorkerMessage{
		StatusReport: &protocol.StatusReport{Samples: samples},
		Report: &protocol.Report{
			Counts: slices.Repeat([]protocol.Count{longestCount}, protocol.MaxReportRows),
			Usage:  slices.Repeat([]protocol.UsageRow{longestUsage}, protocol.MaxReportRows),
		},
	})
	if err != nil || len(encoded) > protocol.MaxWorkerMessageBytes {
		t.Errorf("message size = %d, %v, expected at most %d", len(encoded), err, protocol.MaxWorkerMessageBytes)
	}
}
