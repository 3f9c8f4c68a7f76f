package workers

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/server/fleet/eventlog"
)

// callKey identifies a fan-out of one command: to this server's workers, or to the other servers.
type callKey struct {
	commandID string
	isToPeers bool
}

// fanoutCall collects the results of a command's recipients.
type fanoutCall struct {
	// pending maps each recipient that has not replied, by run id or server id, to its number of workers.
	pending map[string]int
	result  eventlog.CombinedResult
	done    chan struct{}
}

// callTable holds the calls in progress. The zero value is ready for concurrent use.
type callTable struct {
	mu    sync.Mutex
	calls map[callKey]*fanoutCall
}

// run calls send, and combines the results that recipients deliver within timeout. The workers of the other
// recipients count as missed. It takes ownership of recipients.
func (t *callTable) run(ctx context.Context, key callKey, recipients map[string]int, timeout time.Duration, send func()) *eventlog.CombinedResult {
	call := &fanoutCall{pending: recipients, result: eventlog.CombinedResult{ID: key.commandID}, done: make(chan struct{})}
	if len(recipients) == 0 {
		close(call.done)
	}
	t.mu.Lock()
	if t.calls == nil {
		t.calls = map[callKey]*fanoutCall{}
	}
	t.calls[key] = call
	t.mu.Unlock()
	send()
	select {
	case <-call.done:
	case <-ctx.Done():
	case <-time.After(timeout):
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.calls, key)
	for _, workerCount := range call.pending {
		call.result.Missed += workerCount
	}
	return &call.result
}

// deliver adds a recipient's result to its call. It ignores late, repeated and unsolicited results.
func (t *callTable) deliver(key callKey, recipient string, result *eventlog.CombinedResult) {
	t.mu.Lock()
	defer t.mu.Unlock()
	call := t.calls[key]
	if call == nil || call.pending[recipient] == 0 {
		return
	}
	mergeResult(&call.result, result)
	delete(call.pending, recipient)
	if len(call.pending) == 0 {
		close(call.done)
	}
}

func convertResult(conn *workerConn, result *protocol.CommandResult) *eventlog.CombinedResult {
	if result.Err() != nil {
		return &eventlog.CombinedResult{Missed: 1, Failure: result}
	}
	combined := &eventlog.CombinedResult{Workers: 1, Bans: result.Bans, QuotaBalances: result.QuotaBalances}
	if result.TenantQuotas != nil {
		combined.QuotasByRegion = map[string][][]limiter.Quota{conn.region: result.TenantQuotas}
	}
	if result.Explanation != nil {
		combined.Strictest = &eventlog.WorkerExplanation{Explanation: *result.Explanation, Worker: conn.id, Region: conn.region}
	}
	return combined
}

func mergeResult(total, part *eventlog.CombinedResult) {
	total.Workers += part.Workers
	total.Missed += part.Missed
	total.Failure = cmp.Or(total.Failure, part.Failure)
	total.Bans = mergeBans(total.Bans, part.Bans)
	total.QuotaBalances = append(total.QuotaBalances, part.QuotaBalances...)
	mergeTenantQuotas(total, part)
	if part.Strictest != nil && (total.Strictest == nil || isStricter(&part.Strictest.Decision, &total.Strictest.Decision)) {
		total.Strictest = part.Strictest
	}
}

func isStricter(a, b *limiter.Decision) bool {
	if a.Allowed != b.Allowed {
		return b.Allowed
	}
	return a.Rule != "" && (b.Rule == "" || a.Remaining < b.Remaining)
}
