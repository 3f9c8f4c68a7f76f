package protocol

import (
	"slices"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// MaxQuotaReadings is the maximum length of [StatusReport.QuotaReadings] and of [Command.QuotaQueries].
const MaxQuotaReadings = 500

// IsQuota reports whether r, with its defaults filled in, is a tenant's quota: an enforced plan rule that counts
// by tenant, alone or with other attributes, over an hour or more, and whose whole limit can be spent at once.
func IsQuota(r *rule.Rule) bool {
	return r.Purpose == rule.Plan && r.Action == rule.Reject && r.Algorithm != rule.Concurrency &&
		slices.Contains(r.Per, rule.AttrTenant) && r.Capacity() == r.Limit && r.Window.Length() >= time.Hour
}

// QuotaQuery asks for the balance of the counter that Request would be charged to under Rule.
type QuotaQuery struct {
	Rule    string          `json:"rule"`
	Request limiter.Request `json:"request"`
}

// QuotaBalance is the result of a [QuotaQuery].
type QuotaBalance struct {
	// Known is false if the worker timed out or could not read the shared store.
	Known bool `json:"known,omitempty"`
	// Applies reports whether the rule applies to the request. Limit and Remaining are set only if it does.
	Applies   bool  `json:"applies,omitempty"`
	Limit     int64 `json:"limit,omitempty"`
	Remaining int64 `json:"remaining,omitempty"`
}
