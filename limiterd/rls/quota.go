package rls

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-limiter/weir/rule/envoy"
)

// Descriptors in quota mode form groups: those with equal values of these two entries, or else a group of one. A
// group is exhausted if any member is over its limit, and quotas reject a call only if every group is exhausted.
const (
	backendEntry = "backend_name"
	modelEntry   = "model_name_override"
)

// getBackend returns the values of backendEntry and modelEntry, and whether either is set.
func (d *descriptor) getBackend() (backend, model string, found bool) {
	for _, entry := range d.entries {
		switch entry.Name {
		case backendEntry:
			backend = entry.Value
		case modelEntry:
			model = entry.Value
		}
	}
	return backend, model, backend != "" || model != ""
}

// findQuotaGroup returns the name of a decided descriptor's group, or "" if it is not in quota mode.
func (c *call) findQuotaGroup(ctx context.Context, index int) string {
	d := &c.request.descriptors[index]
	ruleID := c.results[index].decision.Rule
	if d.hasLimit {
		ruleID = c.findOverriddenRule(ctx, index)
	}
	if !strings.HasPrefix(ruleID, envoy.QuotaPrefix) {
		return ""
	}
	backend, model, found := d.getBackend()
	if !found {
		return strconv.Itoa(index)
	}
	return strconv.Quote(backend) + model
}

// findOverriddenRule returns the id of the rule that would decide a descriptor without its own limit, whose quota
// mode still applies. It returns "" if the quota mode cannot affect the reply.
func (c *call) findOverriddenRule(ctx context.Context, index int) string {
	if _, _, hasBackend := c.request.descriptors[index].getBackend(); c.allowed && !hasBackend {
		return ""
	}
	check := c.checks[index]
	check.AdHoc.Window = 0
	check.Peek = true
	decision, _ := c.limiter.Check(ctx, check) // the same request has just been validated
	return decision.Rule
}

// canFailOver reports whether only quotas are over their limits, and some quota group is not exhausted.
func (c *call) canFailOver() bool {
	hasAvailableGroup := false
	for i := range c.results {
		r := &c.results[i]
		if r.overLimit && r.quotaGroup == "" {
			return false
		}
		hasAvailableGroup = hasAvailableGroup || r.quotaGroup != "" && c.isAvailable(r)
	}
	return hasAvailableGroup
}

// isAvailable reports whether neither r nor another member of its quota group is over its limit.
func (c *call) isAvailable(r *result) bool {
	if r.quotaGroup == "" {
		return !r.overLimit
	}
	return !slices.ContainsFunc(c.results, func(other result) bool { return other.overLimit && other.quotaGroup == r.quotaGroup })
}
