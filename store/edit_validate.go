package store

import (
	"context"
	"errors"
	"slices"

	"github.com/weir-limiter/weir/rule"
)

// defaultMaxSetBytes keeps the whole rule set well below the size limit of the message that carries it to a worker.
const defaultMaxSetBytes = 256 << 20

// validate returns a [rule.FieldErrors] if the edit's rules, each valid alone, conflict with the stored ones.
func (e *Edit) validate(ctx context.Context, q querier) error {
	if err := e.validateNamespaces(ctx, q); err != nil {
		return err
	}
	ruleCount := len(e.Base.Rules)
	hasReplaces := false
	for _, id := range e.listChangedIDs() {
		write := e.writes[id]
		switch write.kind {
		case rule.Created:
			ruleCount++
		case rule.Deleted:
			ruleCount--
		}
		if err := e.validateOverrides(id, write); err != nil {
			return err
		}
		if write.body != nil && len(write.body.Replaces) > 0 {
			hasReplaces = true
		}
	}
	if ruleCount > rule.MaxRules {
		return rule.FieldErrorf("rules", "the set would have %d rules, and the maximum is %d", ruleCount, rule.MaxRules)
	}
	if hasReplaces {
		return e.validateReplaces()
	}
	return nil
}

func (s *Snapshot) validateSize(maxBytes int) error {
	if s.storedBytes > maxBytes {
		return rule.FieldErrorf("rules", "rules and overrides would take %d bytes, and the maximum is %d: delete some", s.storedBytes, maxBytes)
	}
	return nil
}

// validateOverrides checks the number of overrides, and that a new algorithm supports the limits of all of them.
func (e *Edit) validateOverrides(id string, write *ruleWrite) error {
	old, metadata, _ := e.Base.lookUpRule(id)
	count := old.CountOverrides() + len(write.added) - len(write.removedPositions)
	if count > rule.MaxOverrides {
		return rule.FieldErrorf("overrides", "%s would have %d overrides, and the maximum is %d: delete some", id, count, rule.MaxOverrides)
	}
	if write.body == nil || write.body.Algorithm == old.Algorithm {
		return nil
	}
	overrides := write.listAdded()
	for i, override := range old.GetOverrideList().All() {
		if _, removed := slices.BinarySearch(write.removedPositions, metadata.overrides.Get(i).position); !removed {
			overrides = append(overrides, override)
		}
	}
	for _, packed := range overrides {
		override := packed.Unpack()
		if _, err := override.Normalize(*write.body, nil); err != nil {
			return rule.FieldErrorf("algorithm", "%s keeps its override for %s, which must change first: %s", id, override.Match, err)
		}
	}
	return nil
}

// validateReplaces detects a cycle. Only rules with a replaces list can be part of one.
func (e *Edit) validateReplaces() error {
	var graph []rule.Rule
	addNode := func(r *rule.Rule) {
		if r != nil && len(r.Replaces) > 0 {
			graph = append(graph, rule.Rule{ID: r.ID, Replaces: r.Replaces, Scope: rule.ScopeGlobal, Window: "1s"})
		}
	}
	for i := range e.Base.Rules {
		write := e.writes[e.Base.Rules[i].ID]
		if write == nil || write.body == nil && write.kind != rule.Deleted {
			addNode(&e.Base.Rules[i])
		}
	}
	for _, write := range e.writes {
		addNode(write.body)
	}
	_, err := rule.NormalizeAll(graph, nil)
	if fieldErrors, ok := errors.AsType[rule.FieldErrors](err); ok {
		return rule.FieldErrorf("replaces", "%s", fieldErrors[0].Problem)
	}
	return err
}
