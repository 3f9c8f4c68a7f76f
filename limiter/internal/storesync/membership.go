package storesync

import (
	"slices"
	"sync"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/clock"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// heartbeatIntervalPerWorker holds a fleet of up to 1,000 workers to 500 heartbeats a second.
const heartbeatIntervalPerWorker = 2 * algorithm.Millisecond

// membership is the state of the heartbeats, which count the workers and carry settlements and hints between them.
type membership struct {
	// expectsSettlementsUntil is when the last ticket that only this worker can settle expires.
	expectsSettlementsUntil clock.Timestamp

	mu        sync.Mutex
	outbox    []storeproto.ForwardedSettlement
	hints     []uint64
	isLeaving bool
	// sentAt is the monotonic time of the last heartbeat, and countAcceptedAt that of the last whose count was accepted.
	sentAt, countAcceptedAt algorithm.Micros
	// hintsReadAt is the store's time at the last heartbeat.
	hintsReadAt algorithm.Micros
}

// ForwardSettlement sends payload to another worker with the next heartbeat.
func (c *Client) ForwardSettlement(worker uint64, payload string) {
	m := &c.membership
	m.mu.Lock()
	m.outbox = append(m.outbox, storeproto.ForwardedSettlement{Worker: worker, Payload: payload})
	m.mu.Unlock()
	c.FlushNow(storeproto.MembershipHashTag)
}

// ExpectSettlementUntil makes heartbeats frequent until a monotonic time, so that forwarded settlements arrive soon.
func (c *Client) ExpectSettlementUntil(until algorithm.Micros) {
	if timestamp := &c.membership.expectsSettlementsUntil; until > timestamp.Load() {
		timestamp.Store(until + algorithm.Second) // the margin limits the writes to one a second
	}
}

func (m *membership) markLeaving() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.isLeaving = true
}

func (m *membership) addHint(key uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.hints) < storeproto.MaxHintsPerHeartbeat && !slices.Contains(m.hints, key) {
		m.hints = append(m.hints, key)
	}
}

// prepareHeartbeat fills in heartbeat if one is due. A worker sends three per MemberTTL at least, so it may lose two.
func (m *membership) prepareHeartbeat(heartbeat *storeproto.Heartbeat, workerCount int, t clock.Instant) {
	m.mu.Lock()
	defer m.mu.Unlock()
	interval := max(2*storeproto.SyncInterval, algorithm.Micros(workerCount)*heartbeatIntervalPerWorker)
	interval = min(interval, storeproto.MemberTTL/3)
	if t.Mono < m.expectsSettlementsUntil.Load() {
		interval = storeproto.SyncInterval / 2
	}
	isDue := workerCount == 0 || len(m.outbox) > 0 || t.Mono-m.sentAt >= interval
	if !isDue && !m.isLeaving {
		return
	}
	*heartbeat = storeproto.Heartbeat{Type: storeproto.Alive, Outbox: m.outbox, LowBalanceHints: m.hints, HintsSince: m.hintsReadAt}
	if m.isLeaving {
		heartbeat.Type = storeproto.Leaving
	}
	m.outbox, m.hints = nil, nil
	m.sentAt = t.Mono
}

// applyHeartbeatReply accepts a larger fleet at once, and a smaller one only when it lasts: a store that has just
// restarted has yet to get most workers' heartbeats.
func (c *Client) applyHeartbeatReply(answered *storeproto.Batch, sent clock.Instant) {
	m, table, heartbeat := &c.membership, c.config.Table, &answered.Heartbeat
	if answered.IsSenderUnknown && table.GetWorkerCount() > 0 {
		c.reportDataLoss("the record of this worker's last batch is gone")
	}
	table.AddLowBalanceHints(heartbeat.ReceivedHints) // before the worker count gives anything a budget
	m.mu.Lock()
	m.hintsReadAt = answered.Now
	if heartbeat.WorkerCount >= table.GetWorkerCount() || sent.Mono-m.countAcceptedAt > storeproto.MemberTTL/2 {
		table.SetWorkerCount(max(heartbeat.WorkerCount, 1))
		m.countAcceptedAt = sent.Mono
	}
	m.mu.Unlock()
	for _, payload := range heartbeat.Inbox {
		c.config.OnSettlement(payload)
	}
}
