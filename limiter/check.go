package limiter

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// Check decides one request. It waits for the store, or in a queue, only where the rules call for that, and never
// past the end of ctx. The only error is a [*RequestError].
func (l *Limiter) Check(ctx context.Context, request Request) (decision Decision, err error) {
	// This function is inlined, so that request and decision stay in the caller's frame.
	err = l.checkRequest(ctx, &request, &decision)
	return decision, err
}

func (l *Limiter) checkRequest(ctx context.Context, request *Request, decision *Decision) error {
	e := l.acquireEvaluation()
	err := e.matchRequest(request)
	if err == nil {
		e.run(ctx)
		if e.findQueue() != nil {
			e.waitInQueues(ctx, []Request{*request})
		}
		e.buildDecision(0, decision)
	}
	l.evaluations.Put(e)
	return err
}

// CheckTogether decides requests that are all charged or none, and writes a decision for each to out.
// A rule that applies to one of them replaces rules for all.
func (l *Limiter) CheckTogether(ctx context.Context, requests []Request, out []Decision) error {
	e := l.acquireEvaluation()
	defer l.evaluations.Put(e)
	if err := e.matchRequests(requests); err != nil {
		return err
	}
	e.run(ctx)
	if e.findQueue() != nil {
		e.waitInQueues(ctx, requests)
	}
	for i := range requests {
		e.buildDecision(i, &out[i])
	}
	return nil
}

// CheckEach decides independent requests, and writes a decision for each to out. Those that wait for
// the store share its round trips. If one is malformed, none is charged.
func (l *Limiter) CheckEach(ctx context.Context, requests []Request, out []Decision) error {
	e := l.acquireEvaluation()
	defer func() { l.evaluations.Put(e) }()
	for i := range requests {
		e.requests = e.requests[:0]
		if _, err := e.addRequest(&requests[i]); err != nil {
			return addBatchIndex(err, i)
		}
	}
	var waitingChecks []waitingCheck
	t := e.time
	for i := range requests {
		e.reset(t)
		if err := e.matchRequest(&requests[i]); err != nil {
			return addBatchIndex(err, i)
		}
		if needsStore := e.start(ctx); needsStore || e.findQueue() != nil {
			waitingChecks = append(waitingChecks, waitingCheck{evaluation: e, index: i, needsStore: needsStore})
			e = l.acquireEvaluation()
		} else {
			e.buildDecision(0, &out[i])
		}
	}
	if len(waitingChecks) > 0 {
		l.finishChecks(ctx, waitingChecks, requests, out)
	}
	return nil
}

// waitingCheck is a check of a batch that waits for the store, or in a queue.
type waitingCheck struct {
	*evaluation
	index      int
	needsStore bool
}

func (l *Limiter) finishChecks(ctx context.Context, checks []waitingCheck, requests []Request, out []Decision) {
	var queued sync.WaitGroup
	for _, check := range checks {
		if check.needsStore {
			check.finishWithStore(ctx)
		}
		if check.findQueue() != nil {
			request := requests[check.index]
			queued.Go(func() { check.waitInQueues(ctx, []Request{request}) })
		}
	}
	queued.Wait()
	for _, check := range checks {
		check.buildDecision(0, &out[check.index])
		l.evaluations.Put(check.evaluation)
	}
}

// addBatchIndex makes the field of a [*RequestError] relative to its batch.
func addBatchIndex(err error, index int) error {
	if invalid, ok := errors.AsType[*RequestError](err); ok {
		return &RequestError{Field: fmt.Sprintf("checks[%d].%s", index, invalid.Field), Problem: invalid.Problem}
	}
	return err
}
