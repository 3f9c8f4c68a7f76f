package store

import (
	"maps"
	"slices"

	"github.com/weir-limiter/weir/internal/chunklist"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

// Edit collects the changes of one revision. It takes normalized rules, and omits changes that have no effect.
// Each call is relative to Base, so a second call for the same rule replaces the first.
type Edit struct {
	// Base is the revision being edited.
	Base *Snapshot
	// Summary describes the revision. By default it names the changed rules.
	Summary string

	writes map[string]*ruleWrite
	// namespaces restricts the writes; see [Edit.PlanWithin].
	namespaces model.Namespaces
}

// ruleWrite is the row changes for one rule.
type ruleWrite struct {
	kind rule.ChangeKind
	// body is nil if the rule's fields are unchanged or the rule is deleted.
	body *rule.Rule
	// generation is 0 to start a new generation, with empty counters.
	generation int64
	added      []addedRow
	// removedPositions is in ascending order.
	removedPositions []int64
}

func newEdit(base *Snapshot) *Edit { return &Edit{Base: base, writes: map[string]*ruleWrite{}} }

// PutRule creates or replaces a rule, and keeps its stored overrides. It ignores those of r.
func (e *Edit) PutRule(r rule.Rule) { e.setWrite(r.ID, e.planBody(r, 0)) }

// PutRuleWithOverrides creates or replaces a rule, and replaces its overrides. It ignores those of r.
func (e *Edit) PutRuleWithOverrides(r rule.Rule, overrides []OverrideEntry) {
	write := e.planBody(r, 0)
	write.planOverrides(e.Base, r.ID, overrides)
	e.setWrite(r.ID, write)
}

// RecreateRule is [Edit.PutRuleWithOverrides] with a new generation, so the rule starts with empty counters.
func (e *Edit) RecreateRule(r rule.Rule, overrides []OverrideEntry) {
	r = r.WithOverrides(nil)
	write := e.planBody(r, 0)
	write.body = &r
	write.generation = 0
	write.planOverrides(e.Base, r.ID, overrides)
	e.setWrite(r.ID, write)
}

// DeleteRule deletes a rule and its overrides, if it exists.
func (e *Edit) DeleteRule(id string) {
	if _, exists := e.Base.Rule(id); exists {
		write := &ruleWrite{kind: rule.Deleted}
		write.planOverrides(e.Base, id, nil)
		e.writes[id] = write
	}
}

// RestoreRule sets a rule to its state in past. A deleted rule gets its old generation, and so its old counters.
func (e *Edit) RestoreRule(past *Snapshot, id string) {
	r, existed := past.Rule(id)
	if !existed {
		e.DeleteRule(id)
		return
	}
	write := e.planBody(r, past.generations[id])
	write.planOverrides(e.Base, id, past.Overrides(id))
	e.setWrite(id, write)
}

// SetOverrides replaces the overrides of an existing rule.
func (e *Edit) SetOverrides(ruleID string, overrides []OverrideEntry) {
	write := &ruleWrite{kind: rule.Updated}
	write.planOverrides(e.Base, ruleID, overrides)
	e.setWrite(ruleID, write)
}

// InsertOverride inserts entry before the override at index of an existing rule, and deletes the one at
// replacedIndex, unless that is -1. Both indexes refer to Base. It reads only the neighbors of index.
func (e *Edit) InsertOverride(ruleID string, entry OverrideEntry, index, replacedIndex int) {
	write := &ruleWrite{kind: rule.Updated}
	if write.planInsertion(e.Base, ruleID, entry, index, replacedIndex) {
		e.setWrite(ruleID, write)
		return
	}
	e.SetOverrides(ruleID, InsertEntry(e.Base.Overrides(ruleID), entry, index, replacedIndex))
}

// InsertEntry is [Edit.InsertOverride] for a list, which it does not modify.
func InsertEntry(entries []OverrideEntry, entry OverrideEntry, index, replacedIndex int) []OverrideEntry {
	var removedIndexes []int
	if replacedIndex >= 0 {
		removedIndexes = []int{replacedIndex}
	}
	return chunklist.New(entries).Splice(removedIndexes, []int{index}, func(int) OverrideEntry { return entry }).ToSlice()
}

// DeleteOverride deletes one override, if it exists.
func (e *Edit) DeleteOverride(ruleID, overrideID string) {
	r, metadata, _ := e.Base.lookUpRule(ruleID)
	if index := metadata.findOverride(&r, overrideID); index >= 0 {
		e.writes[ruleID] = &ruleWrite{kind: rule.Updated, removedPositions: []int64{metadata.overrides.Get(index).position}}
	}
}

// planBody plans the write of r's fields. generationIfCreated applies only if the rule is absent from Base.
func (e *Edit) planBody(r rule.Rule, generationIfCreated int64) *ruleWrite {
	r = r.WithOverrides(nil)
	old, exists := e.Base.Rule(r.ID)
	if !exists {
		return &ruleWrite{kind: rule.Created, body: &r, generation: generationIfCreated}
	}
	write := &ruleWrite{kind: rule.Updated, generation: e.Base.generations[r.ID]}
	if !old.EqualWithoutOverrides(r) {
		write.body = &r
	}
	return write
}

func (e *Edit) setWrite(id string, write *ruleWrite) {
	if write.body == nil && len(write.added)+len(write.removedPositions) == 0 {
		delete(e.writes, id)
		return
	}
	e.writes[id] = write
}

// listChangedIDs returns the sorted ids of the rules that the edit changes.
func (e *Edit) listChangedIDs() []string { return slices.Sorted(maps.Keys(e.writes)) }

// Diff describes the edit. Its cost is proportional to the size of the change.
func (e *Edit) Diff() []rule.Change {
	changes := make([]rule.Change, 0, len(e.writes))
	for _, id := range e.listChangedIDs() {
		var before, after *rule.Rule
		write := e.writes[id]
		old, metadata, existed := e.Base.lookUpRule(id)
		if existed {
			removed := make([]rule.PackedOverride, len(write.removedPositions))
			for i, position := range write.removedPositions {
				removed[i] = old.GetOverrideList().Get(metadata.findPosition(position))
			}
			before = new(old.WithOverrides(removed))
		}
		if write.body != nil {
			after = new(write.body.WithOverrides(write.listAdded()))
		} else if write.kind != rule.Deleted {
			after = new(old.WithOverrides(write.listAdded()))
		}
		changes = append(changes, rule.Change{Rule: id, Kind: write.kind, Fields: diffFields(before, after)})
	}
	return changes
}

func (w *ruleWrite) listAdded() []rule.PackedOverride {
	return mapSlice(w.added, func(row addedRow) rule.PackedOverride { return row.PackedOverride })
}

// diffFields compares before, which holds only the removed overrides, with after, which holds only the added ones.
// Either may be nil.
func diffFields(before, after *rule.Rule) []rule.FieldChange {
	toSlice := func(r *rule.Rule) []rule.Rule {
		if r == nil {
			return nil
		}
		return []rule.Rule{*r}
	}
	if changes := rule.Diff(toSlice(before), toSlice(after)); len(changes) > 0 {
		return changes[0].Fields
	}
	return []rule.FieldChange{{Field: "overrides", After: "reordered or pinned"}}
}
