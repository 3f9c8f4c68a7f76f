package server

import (
	"context"
	"fmt"
	"time"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/internal/overrides"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

// PutOverride adds a pinned override, replacing any with the same match, and returns it as stored. A block
// (limit 0) goes before every override that is not a block; any other override goes after the last block.
func (s *Service) PutOverride(ctx context.Context, principal auth.Principal, ruleID string, override rule.Override, options WriteOptions) (store.Override, WriteResult, error) {
	var written store.Override
	var liftedBlock *rule.Override
	var warnings []string
	result, err := s.editExistingRule(ctx, principal, ruleID, options, func(edit *store.Edit, r rule.Rule) error {
		normalized, err := override.Normalize(r, s.store.Secret())
		if err != nil {
			return err
		}
		written = store.NewOverride(normalized, true)
		warnings = collectOverrideWarnings(override, r)
		replacedIndex := -1
		if existing, exists := edit.Base.Override(ruleID, written.ID); exists {
			if err := options.checkOverride(existing); err != nil && !existing.Equal(normalized) {
				return err
			}
			replacedIndex = existing.Index
			liftedBlock = findLiftedBlock(existing.Override, normalized)
		}
		edit.Summary = fmt.Sprintf("set an override of %s for %.200s, with limit %d", ruleID, normalized.Match, normalized.Limit)
		if normalized.Limit == 0 {
			edit.Summary = fmt.Sprintf("blocked %.200s under %s", normalized.Match, ruleID)
		}
		if liftedBlock != nil {
			edit.Summary += liftedBlockSummary
		}
		placement := overrides.Put(r.GetOverrideList(), written.ToEntry(), replacedIndex, time.Now())
		edit.InsertOverride(ruleID, placement.Entry, placement.Index, replacedIndex)
		return nil
	})
	result.reportLiftedBlock(liftedBlock)
	result.Warnings = append(result.Warnings, warnings...)
	return written, result, err
}

// liftedBlockSummary ends the summary of a revision, for the history and the audit log.
const liftedBlockSummary = ", which lifted a block"

// findLiftedBlock returns replaced if it is a block and written is not, and otherwise nil.
func findLiftedBlock(replaced, written rule.Override) *rule.Override {
	if now := time.Now(); replaced.IsBlock(now) && !written.IsBlock(now) {
		return &replaced
	}
	return nil
}

// reportLiftedBlock does nothing if block is nil.
func (r *WriteResult) reportLiftedBlock(block *rule.Override) {
	if block == nil {
		return
	}
	warning := fmt.Sprintf("this lifted the block of %.200s", block.Match)
	if block.Reason != "" {
		warning += fmt.Sprintf(", whose reason was %.200q", block.Reason)
	}
	r.LiftedBlock = true
	r.Warnings = append(r.Warnings, warning+": set limit 0 to block it again")
}

// collectOverrideWarnings takes a valid override as it was sent, because a fingerprint would hide stray spaces.
func collectOverrideWarnings(override rule.Override, r rule.Rule) (warnings []string) {
	override, _ = override.Normalize(r, nil)
	for _, warning := range override.CollectWarnings(r) {
		warnings = append(warnings, warning.Error())
	}
	return warnings
}

// UpdateOverride changes the given fields of the override with overrideID, keeps the others, and returns it as stored.
func (s *Service) UpdateOverride(ctx context.Context, principal auth.Principal, ruleID, overrideID string, change model.OverrideChange, options WriteOptions) (store.Override, WriteResult, error) {
	var liftedBlock *rule.Override
	result, err := s.editExistingOverride(ctx, principal, ruleID, overrideID, options, func(edit *store.Edit, r rule.Rule, override store.Override) (err error) {
		if change.NeverExpires && change.Expires != nil {
			return rule.FieldErrorf("never_expires", "conflicts with expires: give only one")
		}
		replaced := override.Override
		override.Override, err = applyOverrideChange(replaced, change).Normalize(r, s.store.Secret())
		if err != nil {
			return err
		}
		edit.Summary = fmt.Sprintf("edited the override of %s for %.200s", ruleID, override.Match)
		if liftedBlock = findLiftedBlock(replaced, override.Override); liftedBlock != nil {
			edit.Summary += liftedBlockSummary
		}
		placement := overrides.Update(r.GetOverrideList(), override.ToEntry(), override.Index, time.Now())
		edit.InsertOverride(ruleID, placement.Entry, placement.Index, override.Index)
		return nil
	})
	if err != nil {
		return store.Override{}, result, err
	}
	result.reportLiftedBlock(liftedBlock)
	written, _ := result.Rules.Override(ruleID, overrideID)
	return written, result, nil
}

func applyOverrideChange(override rule.Override, change model.OverrideChange) rule.Override {
	if change.Limit != nil {
		override.Limit = *change.Limit
		if override.Limit == 0 {
			override.Burst = 0 // a block has no burst
		}
	}
	if change.Burst != nil {
		override.Burst = *change.Burst
	}
	if change.Expires != nil {
		override.Expires = *change.Expires
	}
	if change.NeverExpires {
		override.Expires = time.Time{}
	}
	if change.Reason != nil {
		override.Reason = *change.Reason
	}
	return override
}

// DeleteOverride deletes the override with overrideID; see [store.OverrideID].
func (s *Service) DeleteOverride(ctx context.Context, principal auth.Principal, ruleID, overrideID string, options WriteOptions) (WriteResult, error) {
	return s.editExistingOverride(ctx, principal, ruleID, overrideID, options, func(edit *store.Edit, _ rule.Rule, override store.Override) error {
		edit.Summary = fmt.Sprintf("removed the override of %s for %.200s", ruleID, override.Match)
		edit.DeleteOverride(ruleID, overrideID)
		return nil
	})
}

// editExistingOverride is editExistingRule for an override that must exist and satisfy options.OverrideSeenAt.
func (s *Service) editExistingOverride(ctx context.Context, principal auth.Principal, ruleID, overrideID string, options WriteOptions, plan func(*store.Edit, rule.Rule, store.Override) error) (WriteResult, error) {
	return s.editExistingRule(ctx, principal, ruleID, options, func(edit *store.Edit, r rule.Rule) error {
		override, exists := edit.Base.Override(ruleID, overrideID)
		if !exists {
			return fmt.Errorf("override %.64q of rule %s: %w", overrideID, ruleID, model.ErrNotFound)
		}
		if err := options.checkOverride(override); err != nil {
			return err
		}
		return plan(edit, r, override)
	})
}

func (o WriteOptions) checkOverride(stored store.Override) error {
	if o.OverrideSeenAt == 0 || stored.Version <= o.OverrideSeenAt {
		return nil
	}
	change := fmt.Sprintf("given a limit of %d", stored.Limit)
	if stored.IsBlock(time.Now()) {
		change = "blocked"
	}
	return fmt.Errorf("%w: %.200s was %s in revision %d: review that override, and redo your change", model.ErrStale, stored.Match, change, stored.Version)
}
