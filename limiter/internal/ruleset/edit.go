package ruleset

import (
	"cmp"
	"iter"
	"slices"

	"github.com/weir-limiter/weir/internal/chunklist"
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/clock"
	"github.com/weir-limiter/weir/rule"
)

// An edit links each spec that it drops to its replacement, so that a counter follows the edit even if no check
// loads it.

// GetChangedAt returns the date at which an edit introduced s, or 0 if none did.
func (s *Spec) GetChangedAt(t clock.Instant) algorithm.Micros {
	introducedAt := s.introducedAt.Load()
	if introducedAt == nil {
		return 0
	}
	return t.ToDate(*introducedAt)
}

// GetSuccessor returns the spec that an edit replaced s with, or nil.
func (s *Spec) GetSuccessor() *Spec { return s.successor.Load() }

// GetLatest returns the spec that edits have replaced s with, or s.
func (s *Spec) GetLatest() *Spec {
	for next := s.GetSuccessor(); next != nil; next = s.GetSuccessor() {
		s = next
	}
	return s
}

// RecordEdits links the specs of previous to those of set, as of the monotonic time editedAt. It returns the
// RuleHash of each rule whose keys in the store may now expire too early.
func (set *Set) RecordEdits(previous *Set, editedAt algorithm.Micros) (needLongerTTL []uint64) {
	for _, after := range set.Rules {
		before := previous.ByID[after.Config.ID]
		keepsCounters := before != nil && before.salt == after.salt && before.Spec.IsShared == after.Spec.IsShared
		if !keepsCounters || before == after {
			continue
		}
		after.Rebalance = findRebalance(before, after, set.Revision, editedAt)
		if recordEdit(before, after, editedAt) {
			needLongerTTL = append(needLongerTTL, after.Spec.RuleHash)
		}
	}
	return needLongerTTL
}

func recordEdit(before, after *Rule, editedAt algorithm.Micros) (needsLongerTTL bool) {
	oldSpecs, newSpecs := map[*Spec]bool{}, map[*Spec]bool{}
	before.addSpecsTo(oldSpecs)
	after.addSpecsTo(newSpecs)
	for s := range newSpecs {
		s.successor.Store(nil)
		if !oldSpecs[s] {
			s.introducedAt.Store(&editedAt)
		}
	}
	isDropped := func(s *Spec) bool { return !newSpecs[s] }
	for variant, replacement := range pairVariants(before, after, isDropped) {
		for subcounter, old := range variant.Subcounters {
			if !isDropped(old) {
				continue
			}
			if len(replacement.Subcounters) == 0 {
				continue // a limit of 0 has no counters
			}
			next := replacement.Subcounters[min(subcounter, len(replacement.Subcounters)-1)]
			// A slot keeps the lease that its ticket was issued for. A log depends only on its window.
			if old.Kind == algorithm.Concurrency || old.Kind == algorithm.SlidingLog && next.Limit.Window <= old.Limit.Window {
				continue
			}
			old.successor.Store(next)
			needsLongerTTL = needsLongerTTL || after.Spec.IsShared && next.mayRefillSlower(old)
		}
	}
	return needsLongerTTL
}

// mayRefillSlower reports whether usage can take longer to refill under s than under old.
func (s *Spec) mayRefillSlower(old *Spec) bool {
	hasSameWindows := s.Kind == old.Kind && s.Window == old.Window && s.Timezone == old.Timezone
	return !hasSameWindows || s.Kind == algorithm.Bucket && s.Amount < old.Amount
}

func (r *Rule) addSpecsTo(specs map[*Spec]bool) {
	r.getOverrides().addSpecsTo(specs)
	for _, variant := range r.listTierAndOwnVariants() {
		for _, s := range variant.Subcounters {
			specs[s] = true
		}
	}
}

func (r *Rule) listTierAndOwnVariants() (variants []*LimitVariant) {
	for _, name := range r.Config.ListTierNames() {
		variants = append(variants, r.tierVariants[name])
	}
	return append(variants, r.ownVariant)
}

// pairVariants iterates over the variants of before that have a dropped spec, and perhaps others, each with the variant
// of after that replaces it. If only overrides have changed, it reads only those.
func pairVariants(before, after *Rule, isDropped func(*Spec) bool) iter.Seq2[*LimitVariant, *LimitVariant] {
	return func(yield func(variant, replacement *LimitVariant) bool) {
		oldTable, newTable := before.getOverrides(), after.getOverrides()
		var keptOfOld, keptOfNew rule.OverrideList
		if before.source.EqualWithoutOverrides(after.source) {
			keptOfOld = newTable.list
			keptOfNew = oldTable.list
		}
		var variantsByMatch map[string]*LimitVariant
		for position := range chunklist.Diff(keptOfOld, oldTable.list).NewIndexes() {
			variant := oldTable.getVariantAt(position)
			if !slices.ContainsFunc(variant.Subcounters, isDropped) {
				continue
			}
			if variantsByMatch == nil {
				variantsByMatch = newTable.indexVariantsNotIn(keptOfNew)
			}
			if !yield(variant, cmp.Or(variantsByMatch[oldTable.list.Get(position).GetMatchKey()], after.ownVariant)) {
				return
			}
		}
		for _, variant := range before.listTierAndOwnVariants() {
			if !yield(variant, after.getTierVariant(variant.Tier)) {
				return
			}
		}
	}
}

// indexVariantsNotIn maps the key of an override's match to its variant, for the overrides that excluded lacks.
func (t *overrideTable) indexVariantsNotIn(excluded rule.OverrideList) map[string]*LimitVariant {
	variants := map[string]*LimitVariant{}
	for position := range chunklist.Diff(excluded, t.list).NewIndexes() {
		variants[t.list.Get(position).GetMatchKey()] = t.getVariantAt(position)
	}
	return variants
}
