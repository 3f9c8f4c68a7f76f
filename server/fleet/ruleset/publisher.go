// Package ruleset holds the rule set that a server currently sends to its workers.
package ruleset

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/rule"
)

// Publisher holds the latest [Revision]. The zero value has none, and is safe for concurrent use.
type Publisher struct {
	current    atomic.Pointer[Revision]
	lastSerial atomic.Int64
}

// Publish replaces the current revision. The caller must not modify set afterwards. After a database restore,
// set.Revision may be lower than the current number, or equal to it.
func (p *Publisher) Publish(set rule.Set) {
	indexRules := func() map[string]*rule.Rule {
		rulesByID := make(map[string]*rule.Rule, len(set.Rules))
		for i := range set.Rules {
			rulesByID[set.Rules[i].ID] = &set.Rules[i]
		}
		return rulesByID
	}
	p.current.Store(&Revision{
		Set: &set, PublishedAt: time.Now(), serial: p.lastSerial.Add(1),
		rulesByID: sync.OnceValue(indexRules), encoders: map[int64]func() ([][]byte, error){},
		redactor: sync.OnceValue(func() *protocol.Redactor { return protocol.NewRedactor(&set) }),
	})
}

// Current returns the latest revision, or nil before the first call of [Publisher.Publish].
func (p *Publisher) Current() *Revision { return p.current.Load() }

// Revision is an immutable rule set. It caches the updates that lead to it, so each is encoded once for all workers.
type Revision struct {
	Set         *rule.Set
	PublishedAt time.Time
	// serial distinguishes sets that have the same number.
	serial    int64
	rulesByID func() map[string]*rule.Rule
	redactor  func() *protocol.Redactor

	mu sync.Mutex
	// encoders is keyed by the serial of the base revision, or by zero for the complete set.
	encoders map[int64]func() ([][]byte, error)
}

// Number returns the revision number, or zero if r is nil.
func (r *Revision) Number() int64 {
	if r == nil {
		return 0
	}
	return r.Set.Revision
}

// FindRule returns the rule with the given id, or nil if there is none or r is nil.
func (r *Revision) FindRule(id string) *rule.Rule {
	if r == nil {
		return nil
	}
	return r.rulesByID()[id]
}

// Redactor returns the redactor for r's rules. If r is nil it is nil, which removes every custom attribute.
func (r *Revision) Redactor() *protocol.Redactor {
	if r == nil {
		return nil
	}
	return r.redactor()
}

// EncodeUpdate returns the parts of the message that takes a worker from base to r. A nil base selects the complete
// set.
func (r *Revision) EncodeUpdate(base *Revision) ([][]byte, error) {
	if base == nil {
		base = &Revision{}
	}
	r.mu.Lock()
	encode := r.encoders[base.serial]
	if encode == nil {
		baseSet := base.Set
		encode = sync.OnceValues(func() ([][]byte, error) {
			return protocol.EncodeInParts(protocol.ServerMessage{Update: protocol.NewRuleUpdate(baseSet, r.Set)})
		})
		r.encoders[base.serial] = encode
	}
	r.mu.Unlock()
	return encode()
}
