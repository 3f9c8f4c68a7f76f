package memstore

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// membership is the state that heartbeats read and write.
type membership struct {
	// lastHeartbeat has an entry for each member. All of it expires at membersExpireAt.
	lastHeartbeat             map[uint64]algorithm.Micros
	membersExpireAt, prunedAt algorithm.Micros
	inboxes                   ttlMap[uint64, []string]
	// hints are in the order of a Redis sorted set: by time, then by key.
	hints         []lowBalanceHint
	hintsExpireAt algorithm.Micros
}

type lowBalanceHint struct {
	at  algorithm.Micros
	key uint64
}

// maxMembersPrunedEagerly is the fleet size from which members are pruned only once per sync interval. Pruning at
// every heartbeat would make a simulation of thousands of workers quadratic.
const maxMembersPrunedEagerly = 100

func (m *membership) applyHeartbeat(worker uint64, heartbeat *storeproto.Heartbeat, now algorithm.Micros) {
	if now >= m.membersExpireAt {
		m.lastHeartbeat = map[uint64]algorithm.Micros{}
	}
	m.membersExpireAt = now + storeproto.MemberTTL
	if heartbeat.Type == storeproto.Leaving {
		delete(m.lastHeartbeat, worker)
	} else {
		m.lastHeartbeat[worker] = now
	}
	if len(m.lastHeartbeat) < maxMembersPrunedEagerly || now-m.prunedAt > storeproto.SyncInterval {
		maps.DeleteFunc(m.lastHeartbeat, func(_ uint64, at algorithm.Micros) bool {
			return at <= now-storeproto.MemberTTL || at > now+storeproto.MemberTTL
		})
		m.prunedAt = now
	}
	for _, message := range heartbeat.Outbox {
		inbox, _ := m.inboxes.get(message.Worker, now)
		m.inboxes.set(message.Worker, append(inbox, message.Payload), now+storeproto.MemberTTL)
	}
	heartbeat.WorkerCount = len(m.lastHeartbeat)
	heartbeat.Inbox, _ = m.inboxes.get(worker, now)
	delete(m.inboxes, worker)
}

// exchangeHints returns the hints since heartbeat.HintsSince, and then adds heartbeat.LowBalanceHints.
func (m *membership) exchangeHints(heartbeat *storeproto.Heartbeat, now algorithm.Micros) {
	if now >= m.hintsExpireAt {
		m.hints = nil
	}
	m.hintsExpireAt = now + storeproto.IdempotencyTTL
	heartbeat.ReceivedHints = nil
	readsAll := heartbeat.HintsSince == 0
	for _, hint := range slices.Backward(m.hints) {
		if hint.at < heartbeat.HintsSince || !readsAll && len(heartbeat.ReceivedHints) == storeproto.MaxHintsPerHeartbeat {
			break
		}
		if hint.at <= now || readsAll {
			heartbeat.ReceivedHints = append(heartbeat.ReceivedHints, hint.key)
		}
	}
	if len(heartbeat.LowBalanceHints) == 0 {
		return
	}
	m.hints = slices.DeleteFunc(m.hints, func(hint lowBalanceHint) bool { return slices.Contains(heartbeat.LowBalanceHints, hint.key) })
	for _, key := range heartbeat.LowBalanceHints {
		m.hints = append(m.hints, lowBalanceHint{now, key})
	}
	slices.SortFunc(m.hints, func(a, b lowBalanceHint) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.key, b.key)) })
	m.hints = m.hints[max(len(m.hints)-storeproto.MaxLowBalanceHints, 0):]
}
