// Package ruletest runs the tests of rule files on the production engine, with a virtual clock and no store.
package ruletest

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/rulefile"
)

const (
	// maxChecks bounds one test to seconds, and its unsettled tickets to about 1 GB.
	maxChecks = 5 * rule.MaxTestRepeat
	// maxElapsed keeps the virtual time far from the 292 years that overflow a time.Duration.
	maxElapsed = 50 * 365 * 24 * time.Hour
)

// defaultStart is a Monday and the first of a month, so that every calendar period starts with the test.
var defaultStart = time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)

// Mismatch is an expectation that did not hold.
type Mismatch struct {
	File     string `json:"file"`
	Line     int    `json:"line"`
	Test     string `json:"test"`
	Field    string `json:"field"`
	Expected string `json:"expected"`
	Actual   string `json:"actual"`
}

// String has the form "file:line: …", which editors can jump to.
func (m Mismatch) String() string {
	return fmt.Sprintf("%s:%d: %s: %s: expected %s, actual %s", m.File, m.Line, m.Test, m.Field, cmp.Or(m.Expected, "none"), cmp.Or(m.Actual, "none"))
}

// Run runs test from empty counters. namespace is that of the requests that name none.
// An invalid step gives [rulefile.Errors].
func Run(ctx context.Context, rules []rule.Rule, test rulefile.Test, namespace string) ([]Mismatch, error) {
	r := &runner{test: test}
	start := cmp.Or(test.Start, defaultStart)
	r.limiter = limiter.New(limiter.Config{
		VirtualClock: func() time.Time { return start.Add(time.Duration(r.elapsed.Load())) },
		Namespace:    namespace,
		Seed:         1,
		Logger:       slog.New(slog.DiscardHandler),
	})
	defer r.limiter.Close(ctx)
	if err := r.limiter.SetRules(rules...); err != nil {
		return nil, err
	}
	for index, step := range test.Steps {
		if err := r.runStep(ctx, index, step); err != nil {
			return nil, rulefile.Errors{{File: test.File, Line: step.Line, Field: test.Name, Problem: err.Error()}}
		}
	}
	return r.mismatches, nil
}

type runner struct {
	test    rulefile.Test
	limiter *limiter.Limiter
	// elapsed is a time.Duration. The limiter's background goroutine reads it too.
	elapsed          atomic.Int64
	checkCount       int
	unsettledTickets []string
	mismatches       []Mismatch
}

func (r *runner) runStep(ctx context.Context, index int, step rulefile.Step) (err error) {
	if time.Duration(r.elapsed.Add(int64(step.Advance))) > maxElapsed {
		return errors.New("advance: a test may advance by at most 50 years")
	}
	var settlement *limiter.Settlement
	if step.Settlement != nil {
		if settlement, err = decodeSettlement(step.Settlement); err != nil {
			return fmt.Errorf("settle.%w", err)
		}
	}
	if step.Request != nil {
		return r.sendRequests(ctx, index, step, settlement)
	}
	if settlement == nil {
		return nil
	}
	tickets := r.unsettledTickets
	r.unsettledTickets = nil
	return r.settleTickets(ctx, *settlement, tickets...)
}

// decodeSettlement adds the ticket that the decoder requires to body, which is a JSON object.
func decodeSettlement(body []byte) (*limiter.Settlement, error) {
	fields := map[string]any{}
	if err := json.Unmarshal(body, &fields); err != nil {
		return nil, fmt.Errorf("body: %w", err)
	}
	fields["ticket"] = "placeholder"
	body, _ = json.Marshal(fields) // it was just decoded
	settlement, err := new(wire.Decoder).DecodeSettlement(body)
	return &settlement, err
}

func (r *runner) sendRequests(ctx context.Context, index int, step rulefile.Step, settlement *limiter.Settlement) error {
	r.checkCount += step.Repeat
	if r.checkCount > maxChecks {
		return fmt.Errorf("repeat: a test may send at most %d requests: use cost for large amounts", maxChecks)
	}
	request, err := wire.ParseCheck(step.Request)
	if err != nil {
		return fmt.Errorf("request.%w", err)
	}
	settlesLater := slices.ContainsFunc(r.test.Steps[index:], func(s rulefile.Step) bool { return s.Settlement != nil && s.Request == nil })
	request.WantTicket = settlement != nil || settlesLater
	var decision limiter.Decision
	var allowedCount int64
	for range step.Repeat {
		if decision, err = r.limiter.Check(ctx, request); err != nil {
			return fmt.Errorf("request.%w", err)
		}
		if decision.Allowed {
			allowedCount++
		}
		switch {
		case decision.Ticket == "":
		case settlement != nil:
			err = r.settleTickets(ctx, *settlement, decision.Ticket)
		case settlesLater:
			r.unsettledTickets = append(r.unsettledTickets, decision.Ticket)
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	r.compareResult(step.Expectations, allowedCount, &decision)
	return nil
}

// settleTickets ignores expired tickets, as middleware does: their slots are free and their charges final.
func (r *runner) settleTickets(ctx context.Context, settlement limiter.Settlement, tickets ...string) error {
	for _, settlement.Ticket = range tickets {
		if _, err := r.limiter.Settle(ctx, settlement); err != nil && !errors.Is(err, limiter.ErrExpiredTicket) {
			return fmt.Errorf("settle: %w", err)
		}
	}
	return nil
}

func (r *runner) compareResult(expectations []rulefile.Expectation, allowedCount int64, last *limiter.Decision) {
	actual := map[string]string{
		"allowed":             strconv.FormatInt(allowedCount, 10),
		"rule":                last.Rule,
		"reason":              string(last.Reason),
		"retry_after_seconds": strconv.FormatInt(last.RetryAfterSeconds(), 10),
	}
	if last.Rule != "" { // otherwise `remaining: 0` would hold for a request that no rule limits
		actual["limit"] = strconv.FormatInt(last.Limit, 10)
		actual["remaining"] = strconv.FormatInt(last.Remaining, 10)
	}
	for _, expectation := range expectations {
		if value := actual[expectation.Field]; value != expectation.Value {
			r.mismatches = append(r.mismatches, Mismatch{r.test.File, expectation.Line, r.test.Name, expectation.Field, expectation.Value, value})
		}
	}
}
