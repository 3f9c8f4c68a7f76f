package server

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/internal/overrides"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

// A trial runs a rule in shadow. An edit of an enforced rule x is stored as the separate shadow rule x.draft, so
// that x stays enforced; any other rule is put in shadow under its own id. Trials have no other stored state.

// TrialOptions are the conditions of [Service.StartTrial].
type TrialOptions struct {
	WriteOptions
	// ReplaceDraftVersion is the version of the existing draft that the caller agrees to replace, or [AnyDraft].
	// Any other draft that differs causes a [model.DraftConflictError].
	ReplaceDraftVersion int64
}

// AnyDraft is the [TrialOptions.ReplaceDraftVersion] that replaces a draft of any version.
const AnyDraft = -1

// FindDraft returns the draft of the rule with the given id, and whether there is one.
func FindDraft(snapshot *store.Snapshot, id string) (rule.Rule, bool) {
	draft, exists := snapshot.Rule(id + model.DraftSuffix)
	return draft, exists && draft.Action == rule.Shadow
}

func deleteRuleAndDraft(edit *store.Edit, id string) {
	edit.DeleteRule(id)
	if draft, exists := FindDraft(edit.Base, id); exists {
		edit.DeleteRule(draft.ID)
	}
}

// checkDraftStaysInShadow rejects a write that would enforce a draft beside its original.
func checkDraftStaysInShadow(snapshot *store.Snapshot, r rule.Rule) error {
	originalID, hasSuffix := strings.CutSuffix(r.ID, model.DraftSuffix)
	if !hasSuffix || r.Action == rule.Shadow || snapshot.Version(originalID) == 0 {
		return nil
	}
	if _, isDraft := FindDraft(snapshot, originalID); isDraft {
		return rule.FieldErrorf("action", "%s is the draft of %s and must stay in shadow: enforce or discard its trial", r.ID, originalID)
	}
	return nil
}

// StartTrial runs r in shadow, and returns the id of the shadow rule. options.If is a condition on the rule r.ID.
// A draft starts with empty counters, and with the overrides that [Service.PutRule] would give r.
func (s *Service) StartTrial(ctx context.Context, principal auth.Principal, r rule.Rule, options TrialOptions) (shadowID string, _ WriteResult, _ error) {
	if err := principal.RequireNamespacedRole(options.requiredRole()); err != nil {
		return "", WriteResult{}, err
	}
	r.Action = rule.Shadow
	r, err := withSelectedNamespace(r, principal).Normalize(s.store.Secret())
	if err != nil {
		return "", WriteResult{}, err
	}
	result, err := s.editRules(ctx, principal, options.WriteOptions, func(edit *store.Edit) error {
		if err := options.If.checkRule(edit.Base, r.ID); err != nil {
			return err
		}
		shadowID = r.ID
		original, exists := edit.Base.Rule(r.ID)
		if exists && original.WithDefaults().Action == rule.Reject {
			shadowID += model.DraftSuffix
		}
		edit.Summary = "tried " + shadowID + " in shadow"
		if shadowID != r.ID {
			return planDraft(edit, r, options.ReplaceDraftVersion)
		}
		planPut(edit, r)
		// A draft from when the rule was enforced would hide this trial.
		if draft, exists := FindDraft(edit.Base, r.ID); exists {
			if err := checkDraftVersion(edit.Base, draft.ID, options.ReplaceDraftVersion); err != nil {
				return err
			}
			edit.DeleteRule(draft.ID)
		}
		return nil
	})
	if err == nil {
		result.Warnings = collectRuleWarnings([]rule.Rule{r}, result.Rules)
	}
	return shadowID, result, err
}

func planDraft(edit *store.Edit, r rule.Rule, replaceVersion int64) error {
	draftOverrides := edit.Base.Overrides(r.ID)
	if list := r.ListOverrides(); list != nil {
		draftOverrides, _ = overrides.MergeList(draftOverrides, list, time.Now())
	}
	draft := withOverrides(r, draftOverrides)
	draft.ID += model.DraftSuffix
	if len(draft.ID) > rule.MaxNameBytes {
		return rule.FieldErrorf("id", "the draft's id %s exceeds %d bytes: try the edit under a shorter id", draft.ID, rule.MaxNameBytes)
	}
	if existing, exists := edit.Base.Rule(draft.ID); exists {
		if existing.Action != rule.Shadow {
			return fmt.Errorf("rule %s %w, and is not a draft: delete it, or try the edit under another id", draft.ID, model.ErrExists)
		}
		if existing.Equal(draft) {
			return nil
		}
		if err := checkDraftVersion(edit.Base, draft.ID, replaceVersion); err != nil {
			return err
		}
	}
	edit.RecreateRule(draft, draftOverrides)
	return nil
}

func checkDraftVersion(snapshot *store.Snapshot, draftID string, replaceVersion int64) error {
	version := snapshot.Version(draftID)
	if replaceVersion != AnyDraft && replaceVersion != version {
		return &model.DraftConflictError{DraftID: draftID, Version: version}
	}
	return nil
}

func withOverrides(r rule.Rule, entries []store.OverrideEntry) rule.Rule {
	return r.WithOverrides(store.ExtractOverrides(entries))
}

// trial is a shadow rule in one snapshot.
type trial struct {
	snapshot *store.Snapshot
	shadow   rule.Rule
	// targetID is the rule that enforcing writes: the shadow rule's id without the draft suffix.
	targetID string
}

// findTrial accepts the id of a rule that has a draft, of the draft, or of any other shadow rule.
func findTrial(snapshot *store.Snapshot, id string) (trial, error) {
	shadow, exists := FindDraft(snapshot, id)
	if !exists {
		shadow, _ = snapshot.Rule(id)
	}
	if shadow.Action != rule.Shadow {
		return trial{}, fmt.Errorf("a draft or shadow rule for %.128q: %w", id, model.ErrNotFound)
	}
	return trial{snapshot: snapshot, shadow: shadow, targetID: strings.TrimSuffix(shadow.ID, model.DraftSuffix)}, nil
}

func (t trial) isDraft() bool { return t.targetID != t.shadow.ID }

func (t trial) version() int64 {
	return max(t.snapshot.Version(t.shadow.ID), t.snapshot.Version(t.targetID))
}

func (t trial) checkPrecondition(condition Precondition) error {
	return condition.check("rule "+t.targetID+" or its trial", true, t.version(), t.snapshot.Revision)
}

// loadMergeBase returns the overrides that the original had when the draft was created. It returns nil for a draft
// that was created without overrides, as from a file, so that enforcing it deletes none of the original's.
func (s *Service) loadMergeBase(ctx context.Context, t trial) ([]rule.PackedOverride, error) {
	if !t.isDraft() || t.snapshot.Version(t.targetID) == 0 {
		return nil, nil
	}
	createdAt := t.snapshot.Generation(t.shadow.ID)
	initial, err := s.store.LoadOverrides(ctx, t.shadow.ID, createdAt)
	if err != nil || len(initial) == 0 {
		return nil, err
	}
	return s.store.LoadOverrides(ctx, t.targetID, createdAt)
}

// buildEnforcedRule returns the rule and the overrides that enforcing t writes.
func (t trial) buildEnforcedRule(mergeBase []rule.PackedOverride) (rule.Rule, []store.OverrideEntry) {
	enforced := t.shadow
	enforced.ID = t.targetID
	enforced.Action = ""
	merged := t.snapshot.Overrides(t.shadow.ID)
	if t.isDraft() {
		merged = overrides.MergeDraft(mergeBase, merged, t.snapshot.Overrides(t.targetID), time.Now())
	}
	return enforced, merged
}

// GetTrial returns the trial of a rule, with its result. id may also be the draft's.
func (s *Service) GetTrial(ctx context.Context, principal auth.Principal, id string) (model.Trial, error) {
	snapshot, err := s.GetRules(ctx, principal)
	if err != nil {
		return model.Trial{}, err
	}
	t, err := findTrial(snapshot, id)
	if err != nil {
		return model.Trial{}, err
	}
	mergeBase, err := s.loadMergeBase(ctx, t)
	if err != nil {
		return model.Trial{}, err
	}
	times, err := s.store.GetBodyTimes(ctx, t.shadow.ID, snapshot.Revision)
	if err != nil {
		return model.Trial{}, err
	}
	var before []rule.Rule
	if target, exists := snapshot.Rule(t.targetID); exists {
		before = append(before, target)
	}
	result, err := s.countTrialChecks(ctx, t.shadow.ID, times)
	return model.Trial{
		Rule:    t.targetID,
		Shadow:  t.shadow.ID,
		Version: t.version(),
		Started: times.Written,
		Changes: rule.Diff(before, []rule.Rule{withOverrides(t.buildEnforcedRule(mergeBase))}),
		Result:  result,
	}, err
}

// EnforceTrial enforces a shadow rule. A draft replaces its original, which keeps its counters, and is deleted in
// the same revision. Override changes made to either rule during the trial are kept. options.If is a condition on
// [model.Trial.Version]. It returns the id of the enforced rule.
func (s *Service) EnforceTrial(ctx context.Context, principal auth.Principal, id string, options WriteOptions) (enforcedID string, _ WriteResult, _ error) {
	if err := principal.RequireNamespacedRole(options.requiredRole()); err != nil {
		return "", WriteResult{}, err
	}
	snapshot, err := s.GetRules(ctx, principal)
	if err != nil {
		return "", WriteResult{}, err
	}
	seen, err := findTrial(snapshot, id)
	if err != nil {
		return "", WriteResult{}, err
	}
	mergeBase, err := s.loadMergeBase(ctx, seen)
	if err != nil {
		return "", WriteResult{}, err
	}
	result, err := s.editRules(ctx, principal, options, func(edit *store.Edit) error {
		t, err := findTrial(edit.Base, seen.shadow.ID)
		if err != nil {
			return err
		}
		if err := t.checkPrecondition(options.If); err != nil {
			return err
		}
		if t.shadow.ID != seen.shadow.ID || edit.Base.Generation(t.shadow.ID) != snapshot.Generation(t.shadow.ID) {
			return fmt.Errorf("%w: another trial of %s has just started: review it first", model.ErrStale, t.targetID)
		}
		edit.Summary = "enforced " + t.shadow.ID
		edit.PutRuleWithOverrides(t.buildEnforcedRule(mergeBase))
		if t.isDraft() {
			edit.DeleteRule(t.shadow.ID)
		}
		return nil
	})
	return seen.targetID, result, err
}

// DiscardDraft deletes the draft of a rule. id may also be the draft's. options.If is as in [Service.EnforceTrial].
func (s *Service) DiscardDraft(ctx context.Context, principal auth.Principal, id string, options WriteOptions) (WriteResult, error) {
	return s.editRules(ctx, principal, options, func(edit *store.Edit) error {
		t, err := findTrial(edit.Base, id)
		if err != nil {
			return err
		}
		if !t.isDraft() {
			return fmt.Errorf("a draft of %s: %w: the rule itself is in shadow, so delete it or roll it back", id, model.ErrNotFound)
		}
		edit.Summary = "discarded " + t.shadow.ID
		edit.DeleteRule(t.shadow.ID)
		return t.checkPrecondition(options.If)
	})
}

// countTrialChecks sums the shadow rule's counts since times.Written. Counts are stored by rule id and time bucket,
// so a bucket that began before times.PreviousEnded may contain an earlier trial's checks, and is skipped.
func (s *Service) countTrialChecks(ctx context.Context, shadowID string, times store.BodyTimes) (model.TrialResult, error) {
	result := model.TrialResult{From: times.Written}
	age := max(time.Since(times.Written), 0) + time.Second
	series, err := s.hub.View().GetSeries(ctx, age, shadowID)
	if err == nil && series.Points[0].At.After(times.Written) { // the range was aligned to a later bucket
		series, err = s.hub.View().GetSeries(ctx, age+series.Step, shadowID)
	}
	if err != nil {
		return result, err
	}
	// series.Total also includes the counts after the last point.
	counts := series.Total.Counts
	firstCounted := series.Points[0].At
	for _, point := range series.Points {
		if point.At.Before(times.PreviousEnded) {
			counts.Allowed -= point.Allowed
			counts.WouldRefuse -= point.WouldRefuse
			firstCounted = point.At.Add(series.Step)
		}
	}
	if firstCounted.Before(times.PreviousEnded) {
		return result, nil
	}
	if firstCounted.After(result.From) {
		result.From = firstCounted
	}
	result.Checks = counts.Allowed + counts.WouldRefuse
	result.WouldRefuse = counts.WouldRefuse
	return result, nil
}
