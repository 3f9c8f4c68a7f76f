package ruleform

import "github.com/weir-limiter/weir/rule"

// Template is a predefined rule that prefills the editor.
type Template struct {
	Name, Summary string
	Rule          rule.Rule
}

// Templates are identified by the ids of their rules.
var Templates = []Template{
	{"Login protection", "Count failed sign-ins per address, and ban guessers", rule.Rule{
		ID: "login", Description: "Failed sign-ins from one address", Scope: rule.ScopeIP, Purpose: rule.Abuse,
		Match: rule.Match{rule.AttrEndpoint: {"/login"}, rule.AttrMethod: {"POST"}},
		Limit: 5, Window: "1m", Algorithm: rule.SlidingLog,
		Count: &rule.Count{Status: []rule.StatusPattern{"401", "403"}}, Ban: &rule.Ban{Durations: []rule.Window{"5m", "1h", "1d"}, ResetAfter: "7d"},
	}},
	{"Plan quota", "Requests per billing month for each tenant, by tier", rule.Rule{
		ID: "monthly-quota", Description: "Requests per billing month", Scope: rule.ScopeTenant,
		Limit: 1000, Window: rule.BillingMonth, Algorithm: rule.FixedWindow,
		Tiers: map[string]rule.TierLimit{"pro": {Limit: 100_000}, "enterprise": {Limit: 5_000_000}},
	}},
	{"Global capacity", "Shed by priority and share fairly under overload", rule.Rule{
		ID: "capacity", Description: "What the backend can take", Scope: rule.ScopeGlobal, Purpose: rule.Capacity,
		Limit: 1000, Window: "1s", Share: &rule.Share{By: rule.AttrTenant},
		Priorities: []rule.Ranking{
			{Match: rule.Match{rule.AttrEndpoint: {"/healthz"}}, Priority: rule.Critical},
			{Match: rule.Match{rule.AttrEndpoint: {"/export/**"}}, Priority: rule.Low},
			{Match: rule.Match{rule.AttrTier: {"paid"}}, Priority: rule.High},
		},
	}},
	{"Adaptive concurrency", "Find a backend's capacity from its latency, and queue short bursts", rule.Rule{
		ID: "backend", Description: "Requests in flight at the backend", Scope: rule.ScopeGlobal, Purpose: rule.Capacity,
		Algorithm: rule.Concurrency, Limit: 50, Window: "30s", Adaptive: &rule.Adaptive{Min: 4, Max: 500},
		Queue: &rule.Queue{MaxWait: "100ms"}, Share: &rule.Share{By: rule.AttrTenant},
	}},
	{"LLM token budget", "Tokens a day for each tenant and model, with limiterd --llm", rule.Rule{
		ID: "llm-tokens", Description: "Tokens a day for each model", Scope: rule.ScopeTenant,
		Per: []string{rule.AttrTenant, "model"}, Unit: "tokens",
		Limit: 2_000_000, Window: rule.Day, Algorithm: rule.FixedWindow,
	}},
	{"LLM spending cap", "Microdollars a month for each tenant, priced by model", rule.Rule{
		ID: "llm-budget", Description: "$50 a month, in microdollars", Scope: rule.ScopeTenant, Unit: "tokens",
		Limit: 50_000_000, Window: rule.Month, Algorithm: rule.FixedWindow,
		Costs: []rule.Cost{
			{Match: rule.Match{"model": {"small*"}}, Weights: map[string]float64{"input_tokens": 0.25, "output_tokens": 2}},
			{Match: rule.Match{"model": {"*"}}, Weights: map[string]float64{"input_tokens": 3, "output_tokens": 15}},
		},
	}},
}
