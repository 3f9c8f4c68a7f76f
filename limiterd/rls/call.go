package rls

import (
	"context"
	"errors"
	"slices"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/rule"
)

// call is the state of one ShouldRateLimit call. Calls are pooled, so that the usual one allocates only its reply.
type call struct {
	limiter *limiter.Limiter
	request request
	// checks and results have one entry per descriptor.
	checks  []limiter.Request
	results []result
	allowed bool
	// invalidPath is set if the call is rejected because a path is too ambiguous to be matched.
	invalidPath error

	// selected holds the indexes of the descriptors in batch, and decisions the limiter's answers to them.
	selected  []int
	batch     []limiter.Request
	decisions []limiter.Decision

	attributes []limiter.Attribute
	text       []byte
	headers    wire.Headers
	encoded    []byte
}

// result is the outcome of one descriptor.
type result struct {
	decision limiter.Decision
	// rule is the rule that decision describes. It is nil if there is none, and for a descriptor's own limit.
	rule      *rule.Rule
	overLimit bool
	charged   bool
	// quotaGroup is empty unless the descriptor is in quota mode.
	quotaGroup string
}

// decide parses c.request, and sets c.results and c.allowed.
func (c *call) decide(ctx context.Context, l *limiter.Limiter) error {
	if err := c.request.parse(); err != nil {
		return err
	}
	if err := c.translateDescriptors(); err != nil {
		return err
	}
	c.limiter = l
	c.invalidPath = nil
	c.results = slices.Grow(c.results[:0], len(c.checks))[:len(c.checks)]
	clear(c.results)
	err := c.evaluateDescriptors(ctx)
	if err != nil && c.rejectInvalidPaths() {
		return nil
	}
	return err
}

func (c *call) evaluateDescriptors(ctx context.Context) error {
	for i := range c.checks {
		if !c.request.descriptors[i].isRefund {
			continue
		}
		if err := c.refundDescriptor(ctx, i); err != nil {
			return err
		}
	}
	// Each iteration that continues has found another exhausted quota, which the next one leaves out.
	for {
		c.selectDescriptors(func(r *result) bool { return !r.overLimit })
		if err := c.checkSelected(ctx); err != nil {
			return err
		}
		c.allowed = len(c.decisions) == 0 || c.decisions[0].Allowed
		c.recordDecisions(ctx)
		if c.allowed || !c.canFailOver() {
			break
		}
	}
	if c.mustChargeRejected() {
		return c.chargeRejected(ctx)
	}
	return nil
}

// rejectInvalidPaths rejects the descriptors whose path is too ambiguous, and reports whether there are any. An
// error would let the client bypass every rule, because Envoy admits a request whose call fails.
func (c *call) rejectInvalidPaths() bool {
	for i := range c.checks {
		if _, err := rule.InterpretPath(c.checks[i].Endpoint); err != nil {
			c.results[i] = result{overLimit: true}
			c.invalidPath = err
			c.allowed = false
		}
	}
	return c.invalidPath != nil
}

// refundDescriptor never rejects, and reports the balance after the refund. A refund that the store does not confirm
// is lost: an error would make Envoy admit the request regardless of its other descriptors.
func (c *call) refundDescriptor(ctx context.Context, index int) error {
	check := c.checks[index]
	if !check.Peek {
		if err := c.limiter.Refund(ctx, check); err != nil && !errors.Is(err, limiter.ErrStoreUnavailable) {
			return err
		}
	}
	check.Peek = true
	check.Cost = 0
	decision, err := c.limiter.Check(ctx, check)
	c.setDecision(index, decision)
	return err
}

// selectDescriptors fills c.selected and c.batch with the descriptors that include accepts, except refunds.
func (c *call) selectDescriptors(include func(*result) bool) {
	c.selected = c.selected[:0]
	c.batch = c.batch[:0]
	for i := range c.checks {
		if !c.request.descriptors[i].isRefund && include(&c.results[i]) {
			c.selected = append(c.selected, i)
			c.batch = append(c.batch, c.checks[i])
		}
	}
}

// checkSelected decides c.batch, all or none, into c.decisions.
func (c *call) checkSelected(ctx context.Context) error {
	c.decisions = slices.Grow(c.decisions[:0], len(c.batch))[:len(c.batch)]
	if len(c.batch) == 0 {
		return nil
	}
	return c.limiter.CheckTogether(ctx, c.batch, c.decisions)
}

func (c *call) recordDecisions(ctx context.Context) {
	for i, index := range c.selected {
		r := &c.results[index]
		r.overLimit = isRefusal(&c.decisions[i])
		r.charged = c.allowed
		c.setDecision(index, c.decisions[i])
		r.quotaGroup = c.findQuotaGroup(ctx, index)
	}
}

// setDecision stores a descriptor's decision. One that is not over its limit is described as admitted.
func (c *call) setDecision(index int, decision limiter.Decision) {
	r := &c.results[index]
	if !r.overLimit {
		decision.Allowed = true
		decision.RetryAfter = 0
	}
	r.decision = decision
	r.rule = c.limiter.FindRule(decision.Rule)
}

func isRefusal(d *limiter.Decision) bool { return !d.Allowed && !d.Blameless }

// mustChargeRejected reports whether descriptors that were not admitted are charged anyway. In the default mode a
// cost above 1 may report completed work (apply_on_stream_done), and nothing distinguishes that from a request. The
// exception is a shed call, whose charge would take the capacity that is reserved for higher priorities.
func (c *call) mustChargeRejected() bool {
	var overLimit, shed, costAboveOne bool
	for i := range c.results {
		reason := c.results[i].decision.Reason
		overLimit = overLimit || c.results[i].overLimit
		shed = shed || c.results[i].overLimit && (reason == limiter.Shed || reason == limiter.OverShare)
		costAboveOne = costAboveOne || c.checks[i].Cost > 1 && !c.request.descriptors[i].isRefund
	}
	return overLimit && (c.request.quotaMode == modeConsume || c.request.quotaMode == modeDefault && costAboveOne && !shed)
}

// chargeRejected charges the descriptors that no admission has charged, and updates their results to the new state.
func (c *call) chargeRejected(ctx context.Context) error {
	c.selectDescriptors(func(r *result) bool { return !r.charged })
	if err := c.limiter.Charge(ctx, c.batch); err != nil {
		return err
	}
	for i := range c.batch {
		c.batch[i].Peek = true
	}
	if err := c.checkSelected(ctx); err != nil {
		return err
	}
	for i, index := range c.selected {
		// A degraded decision is a guess, and a descriptor that was rejected must keep a reason.
		if d := &c.decisions[i]; !d.Degraded && (isRefusal(d) || !c.results[index].overLimit) {
			c.setDecision(index, *d)
		}
	}
	return nil
}
