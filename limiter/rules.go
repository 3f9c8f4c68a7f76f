package limiter

import (
	"errors"
	"iter"

	"github.com/weir-limiter/weir/rule"
)

// Ready reports whether the limiter has been given rules, even an empty set.
func (l *Limiter) Ready() bool { return l.rules.Load().IsLoaded }

// Revision is that of the last set applied.
func (l *Limiter) Revision() int64 { return l.rules.Load().Revision }

// FindRule returns the current rule with that id, with its defaults, or nil. The caller must not modify it.
// Read its overrides with [rule.Rule.GetOverride].
func (l *Limiter) FindRule(id string) *rule.Rule {
	if compiled := l.rules.Load().ByID[id]; compiled != nil {
		return compiled.Config
	}
	return nil
}

// FindResponse returns the [Decision.Response] of a refusal by the rule with that id.
func (l *Limiter) FindResponse(id string) *rule.Response {
	if r := l.FindRule(id); r != nil && r.Response != nil {
		return r.Response
	}
	return l.config.DefaultResponse
}

// Rules iterates over the current rules, with their defaults. The caller must not modify them.
func (l *Limiter) Rules() iter.Seq[*rule.Rule] {
	return func(yield func(*rule.Rule) bool) {
		for _, compiled := range l.rules.Load().Rules {
			if !yield(compiled.Config) {
				return
			}
		}
	}
}

// SetRules replaces the rules with some from code or a file. On an error the old ones stay.
func (l *Limiter) SetRules(rules ...rule.Rule) error {
	if l.config.Secret == (rule.Secret{}) {
		return errors.New("limiters that share a store need one secret: set Config.Secret, for example with rule.SecretFrom")
	}
	rules, err := rule.NormalizeAll(rules, &l.config.Secret)
	if err != nil {
		return err
	}
	l.applyMu.Lock()
	defer l.applyMu.Unlock()
	previous := l.rules.Load()
	set := rule.Set{Revision: previous.Revision + 1, Secret: l.config.Secret, Rules: rules, Generations: l.deletionCounts}
	if err := l.applyLocked(set); err != nil {
		return err
	}
	// Workers that share a store can't agree on which deletions each has seen, so there an ID keeps its counters.
	for id := range previous.ByID {
		if l.store == nil && l.rules.Load().ByID[id] == nil {
			l.deletionCounts[id]++
		}
	}
	return nil
}

// Apply replaces the rules with a revision from the control plane, which must not be changed
// afterwards. Only the rules that differ are compiled again. On an error the old ones stay.
func (l *Limiter) Apply(set rule.Set) error {
	l.applyMu.Lock()
	defer l.applyMu.Unlock()
	return l.applyLocked(set)
}

func (l *Limiter) applyLocked(set rule.Set) error {
	previous := l.rules.Load()
	compiled, err := l.compiler.Compile(set, previous)
	if err != nil {
		return err
	}
	for _, ruleHash := range compiled.RecordEdits(previous, l.clock.Read().Mono) {
		l.store.RefreshTTLs(ruleHash)
	}
	l.rules.Store(compiled)
	if l.banReplicator != nil {
		l.banReplicator.RequestReplication()
	}
	l.queueStats.RetainOnly(func(ruleID string) bool { return compiled.ByID[ruleID] != nil })
	return nil
}
