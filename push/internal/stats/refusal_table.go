package stats

import (
	"cmp"
	"encoding/json"
	"hash/maphash"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

const (
	// refusalShardCount keeps a flood on one rule from delaying the refusals of most other rules.
	refusalShardCount = 16
	// maxRefusalEntries bounds the rows of all rules in one minute, at about 30 MB.
	maxRefusalEntries = 50_000
	// reservedRefusalRows is how many rows of each aggregation a rule gets beyond maxRefusalEntries.
	reservedRefusalRows = 10
	// maxExampleFieldBytes lets the fields of a truncated example fit in protocol.MaxExampleBytes.
	maxExampleFieldBytes = 100
)

// refusalTable counts the refusals of the current minute by rule, reason and subject. It allocates only for a
// subject's first refusal in a minute. It is safe for concurrent use.
type refusalTable struct {
	entryCount atomic.Int64
	shards     [refusalShardCount]refusalShard
}

type refusalShard struct {
	mu    sync.Mutex
	rules map[string]*ruleRefusals
	// changed lists the entries with a count.
	changed []*protocol.RefusalRow
	scratch sampleBuffer
}

type ruleRefusals struct {
	budget protocol.RefusalBudget
	// entries is keyed by a randomly seeded hash of a refusalSubject. Each count is that since the last drain.
	entries map[uint64]*protocol.RefusalRow
}

type refusalSubject struct {
	aggregation       protocol.Aggregation
	reason            limiter.Reason
	tenant, user, key string
	client            netip.Addr
}

// record counts a refused decision under the rule that it names, as the totals do.
func (t *refusalTable) record(event *limiter.Event, redactor *protocol.Redactor) {
	ruleID := event.Decision.Rule
	result := findNamedResult(event)
	counted := listCountedAttributes(result)
	shard := &t.shards[maphash.String(ruleSeed, ruleID)%refusalShardCount]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	refusals := shard.getRuleLocked(ruleID)
	for aggregation := protocol.BySubject; ; aggregation++ {
		hash := hashRefusalSubject(event, aggregation, counted)
		entry := refusals.entries[hash]
		if entry == nil {
			if !t.hasCapacity(refusals, aggregation) || !refusals.budget.Take(aggregation) {
				continue
			}
			key := shard.buildKeyLocked(event, result, redactor)
			key.Counted = counted
			if counted&protocol.FoldedAccount != 0 {
				key.User = protocol.StorableName(rule.FoldAccount(event.Subject.User))
			}
			entry = &protocol.RefusalRow{RefusalKey: key.Aggregate(aggregation)}
			refusals.entries[hash] = entry
			t.entryCount.Add(1)
		}
		if entry.Count == 0 {
			shard.changed = append(shard.changed, entry)
		}
		entry.Count++
		return
	}
}

func (t *refusalTable) hasCapacity(refusals *ruleRefusals, aggregation protocol.Aggregation) bool {
	return aggregation == protocol.ByRule || t.entryCount.Load() < maxRefusalEntries ||
		protocol.MaxRefusalRows[aggregation]-refusals.budget[aggregation] < reservedRefusalRows
}

// getReason returns the reason for a refusal. A part of a refused batch may have none of its own.
func getReason(decision *limiter.Decision) limiter.Reason {
	return cmp.Or(decision.Reason, limiter.OverLimit)
}

// findNamedResult returns the result of the rule that the decision names, or nil if that rule did not apply.
func findNamedResult(event *limiter.Event) *limiter.Outcome {
	for i := range event.Rules {
		if event.Rules[i].Rule.ID == event.Decision.Rule {
			return &event.Rules[i]
		}
	}
	return nil
}

func listCountedAttributes(result *limiter.Outcome) (counted protocol.AttributeSet) {
	if result == nil {
		return 0
	}
	if result.Rule.Purpose == rule.Abuse {
		counted = protocol.FoldedAccount
	}
	for _, attribute := range result.Rule.Per {
		switch attribute {
		case rule.AttrUser:
			counted |= protocol.UserAttribute
		case rule.AttrKey:
			counted |= protocol.KeyAttribute
		case rule.AttrIP:
			counted |= protocol.IPAttribute
		}
	}
	return counted
}

func hashRefusalSubject(event *limiter.Event, aggregation protocol.Aggregation, counted protocol.AttributeSet) uint64 {
	subject := refusalSubject{aggregation: aggregation, reason: event.Decision.Reason}
	kept := aggregation.SelectAttributes(counted)
	if aggregation != protocol.ByRule {
		subject.tenant = event.Subject.Tenant
	}
	if kept&protocol.UserAttribute != 0 {
		subject.user = event.Subject.User
	}
	if kept&protocol.KeyAttribute != 0 {
		subject.key = event.Subject.Key
	}
	if kept&protocol.IPAttribute != 0 && event.Subject.IP != "" {
		subject.client = findClientNetwork(event.Subject.IP)
	}
	return maphash.Comparable(tenantSeed, subject)
}

// findClientNetwork returns an IPv4 address, or the first address of an IPv6 /64.
func findClientNetwork(ip string) netip.Addr {
	address, _ := rule.ParseAddress(ip)
	network, _ := address.Prefix(min(address.BitLen(), 64))
	return network.Addr()
}

func (s *refusalShard) getRuleLocked(ruleID string) *ruleRefusals {
	refusals := s.rules[ruleID]
	if refusals == nil {
		if s.rules == nil {
			s.rules = map[string]*ruleRefusals{}
		}
		refusals = &ruleRefusals{budget: protocol.MaxRefusalRows, entries: map[uint64]*protocol.RefusalRow{}}
		s.rules[ruleID] = refusals
	}
	return refusals
}

// buildKeyLocked returns a key that owns its strings, without Minute and Counted.
func (s *refusalShard) buildKeyLocked(event *limiter.Event, result *limiter.Outcome, redactor *protocol.Redactor) protocol.RefusalKey {
	reason := getReason(event.Decision)
	buffered := s.scratch.copySample(event, result, protocol.Sample{Outcome: protocol.Outcome(reason), Weight: 1})
	sample := buffered.cloneSample()
	s.scratch.reset()
	redactor.RedactSample(&sample)
	return protocol.RefusalKey{
		Rule: event.Decision.Rule, Reason: string(reason), Limit: event.Decision.Limit,
		Tenant: protocol.StorableName(sample.Request.Tenant), User: protocol.StorableName(sample.Request.User),
		Key: sample.Request.KeyFingerprint, IP: sample.Value(rule.AttrIP), Example: encodeExample(sample),
	}
}

// encodeExample truncates a sample that exceeds protocol.MaxExampleBytes. It returns "" if that is not enough.
func encodeExample(sample protocol.Sample) string {
	data, _ := json.Marshal(sample) // a sample with a finite weight always encodes
	if len(data) > protocol.MaxExampleBytes {
		request := &sample.Request
		request.Attributes = nil
		for _, field := range []*string{&sample.RequestID, &sample.Subject, &request.Tenant, &request.User, &request.Tier, &request.Endpoint, &request.Method} {
			if len(*field) > maxExampleFieldBytes {
				*field = strings.ToValidUTF8((*field)[:maxExampleFieldBytes], "") + "…"
			}
		}
		data, _ = json.Marshal(sample)
	}
	if len(data) > protocol.MaxExampleBytes {
		return ""
	}
	return string(data)
}

// drain returns the counts since its previous call, under minute. If endsMinute is set, it empties the table.
func (t *refusalTable) drain(minute int64, endsMinute bool) (rows []protocol.RefusalRow) {
	if endsMinute {
		t.entryCount.Store(0)
	}
	for i := range t.shards {
		shard := &t.shards[i]
		shard.mu.Lock()
		for _, entry := range shard.changed {
			entry.Minute = minute
			rows = append(rows, *entry)
			entry.Count = 0
		}
		clear(shard.changed)
		shard.changed = shard.changed[:0]
		if endsMinute {
			shard.rules = nil
		}
		shard.mu.Unlock()
	}
	return rows
}
