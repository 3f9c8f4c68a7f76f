package model

import (
	"fmt"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// Worker is the last reported state of a worker.
type Worker struct {
	ID     string `json:"id"`
	Region string `json:"region"`
	// Revision is the revision that the worker enforces. Error is why it could not apply a later one.
	Revision int64  `json:"revision"`
	Error    string `json:"error,omitempty"`
	// Degraded is set while the worker decides by failure modes. Cause is the reason.
	Degraded bool   `json:"degraded"`
	Cause    string `json:"cause,omitempty"`
	// DegradedDecisions counts the degraded decisions since the worker started.
	DegradedDecisions uint64 `json:"degraded_decisions"`
	// Warning describes a risk that does not degrade decisions, such as an evicting Redis.
	Warning         string  `json:"warning,omitempty"`
	ChecksPerSecond float64 `json:"checks_per_second"`
	Keys            int     `json:"keys"`
	MaxKeys         int     `json:"max_keys"`
	Version         string  `json:"version,omitempty"`
	CheckURL        string  `json:"check_url,omitempty"`
	// Address is the remote address of the worker's connection.
	Address   string    `json:"address"`
	Connected time.Time `json:"connected"`
	// Lost is when the connection ended without an orderly exit. It is zero for a connected worker.
	Lost time.Time `json:"lost,omitzero"`
	// RunID is random for each start of the worker.
	RunID string `json:"run"`
	// ClockOffsetSeconds is how far the worker's clock is ahead of its server's, if more than a few seconds.
	ClockOffsetSeconds int64 `json:"clock_offset_seconds,omitempty"`
}

// IsBehind reports whether the worker enforces an earlier revision than revision, or failed to apply one.
func (w *Worker) IsBehind(revision int64) bool { return w.Revision < revision || w.Error != "" }

// FormatWorkerCount returns "1 worker" or "N workers".
func FormatWorkerCount(count int) string {
	if count == 1 {
		return "1 worker"
	}
	return fmt.Sprintf("%d workers", count)
}

// TenantShare is a tenant's demand on a fair-share rule and its allocation, both in cost per second.
type TenantShare struct {
	Rule     string        `json:"rule"`
	Tenant   string        `json:"tenant"`
	Priority rule.Priority `json:"priority"`
	Weight   float64       `json:"weight"`
	Demand   float64       `json:"demand"`
	Share    float64       `json:"share"`
}

// Rollout counts the connected workers that enforce Revision or a later one.
type Rollout struct {
	Revision int64    `json:"revision"`
	Live     int      `json:"live"`
	Workers  int      `json:"workers"`
	Behind   []Worker `json:"behind"`
}

func (r Rollout) String() string {
	return fmt.Sprintf("revision %d is live on %d of %s", r.Revision, r.Live, FormatWorkerCount(r.Workers))
}

// Decision is a [limiter.Decision] with its durations in seconds, as in the reply to a check.
type Decision struct {
	Allowed   bool           `json:"allowed"`
	Degraded  bool           `json:"degraded,omitempty"`
	Reason    limiter.Reason `json:"reason,omitempty"`
	Rule      string         `json:"rule,omitempty"`
	Scope     rule.Scope     `json:"scope,omitempty"`
	Priority  rule.Priority  `json:"priority,omitempty"`
	Unit      string         `json:"unit,omitempty"`
	Limit     int64          `json:"limit"`
	Remaining int64          `json:"remaining"`
	// WindowSeconds is exact, because a window may be shorter than a second. The other two are rounded up.
	WindowSeconds     float64 `json:"window_seconds"`
	ResetSeconds      int64   `json:"reset_seconds"`
	RetryAfterSeconds int64   `json:"retry_after_seconds"`
}

// NewDecision converts the durations of d to seconds.
func NewDecision(d limiter.Decision) Decision {
	return Decision{
		Allowed: d.Allowed, Degraded: d.Degraded, Reason: d.Reason, Rule: d.Rule, Scope: d.Scope, Priority: d.Priority,
		Unit: d.Unit, Limit: d.Limit, Remaining: d.Remaining,
		WindowSeconds: d.Window.Seconds(), ResetSeconds: d.ResetSeconds(), RetryAfterSeconds: d.RetryAfterSeconds(),
	}
}

// Explained is the strictest of the explanations that workers gave for a request.
type Explained struct {
	Decision Decision `json:"decision"`
	// Rules and Omitted are as in [limiter.Explanation].
	Rules   []limiter.RuleVerdict `json:"rules"`
	Omitted int                   `json:"omitted"`
	// Worker and Region identify the worker whose explanation this is.
	Worker string `json:"worker"`
	Region string `json:"region"`
	// Asked is the number of workers that explained the request.
	Asked int `json:"asked"`
}

// Reached counts the workers that executed a reset, and those that did not.
type Reached struct {
	Workers int `json:"workers"`
	Missed  int `json:"missed"`
}
