package model

import "time"

// UsageQuery selects usage. The zero value selects the last 31 days of all tenants, rules and regions, by hour.
type UsageQuery struct {
	// From and To select the hours that overlap the half-open interval [From, To).
	From, To             time.Time
	Tenant, Rule, Region string
	// Namespaces selects their rules, including deleted ones.
	Namespaces Namespaces
	// TenantSearch selects the tenants whose name contains it, ignoring case and surrounding spaces.
	TenantSearch string
	// SumTenants sums all tenants and regions, which gives one row per period and rule.
	SumTenants bool
	// Split gives a rule with a unit one row for each value of its per attributes, such as each model.
	Split bool
	// WithTotals fills in [UsagePage.Totals], at the cost of a second query.
	WithTotals bool
	// WithBOM starts a CSV export with a byte order mark, without which Excel does not decode it as UTF-8.
	WithBOM bool
	// By is the period that each row sums: "hour", "day" in UTC, "total" for the whole range, or
	// "billing_period" for each of a tenant's billing months that overlaps the range, in full.
	By string
	// Limit and Offset select a page.
	Limit, Offset int
}

// Usage is the cost admitted for a tenant under a rule, net of refunds and corrections.
type Usage struct {
	// Hour is the start of the period that the row sums.
	Hour   time.Time `json:"hour"`
	Tenant string    `json:"tenant"`
	Rule   string    `json:"rule"`
	Region string    `json:"region"`
	Cost   int64     `json:"cost"`
	// Unit is that of Cost, if the rule has one. Attributes, such as model=large, is set only by [UsageQuery.Split].
	Unit       string `json:"unit,omitempty"`
	Attributes string `json:"attributes,omitempty"`
}

// UsagePage holds usage rows, ordered by time, tenant, rule and region.
type UsagePage struct {
	Usage []Usage `json:"usage"`
	// More is set if another page follows.
	More bool `json:"more"`
	// Totals sums the rows of all pages by rule. There is no grand total, because a request counts under each rule.
	Totals []UsageTotal `json:"totals,omitempty"`
}

// UsageTotal is the cost admitted under one rule.
type UsageTotal struct {
	Rule string `json:"rule"`
	Cost int64  `json:"cost"`
	Unit string `json:"unit,omitempty"`
}
