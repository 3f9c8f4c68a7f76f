package server

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/internal/dbhealth"
	"github.com/weir-limiter/weir/server/internal/overrides"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

// WriteOptions apply to any write of rules or overrides.
type WriteOptions struct {
	// If is a condition on the rule that is written, or on the whole set if the write names no single rule.
	If Precondition
	// OverrideSeenAt, unless 0, is the revision or rule version that the caller read. A write of one override then
	// fails with [model.ErrStale] if an override with the same match was written later. Unlike If, it ignores
	// changes to the rule's other overrides.
	OverrideSeenAt int64
	// DryRun computes the result and stores nothing. It requires only the viewer role.
	DryRun bool
}

func (o WriteOptions) requiredRole() model.Role {
	if o.DryRun {
		return model.RoleViewer
	}
	return model.RoleEditor
}

// WriteResult is the outcome of a write, with the rule set at its Revision.
type WriteResult struct {
	model.Outcome
	Rules *store.Snapshot
	// LiftedBlock says that a write of one override replaced a block. Warnings then says so too.
	LiftedBlock bool
}

// Batch is several changes that form one revision.
type Batch struct {
	// Put creates or replaces rules, as [Service.PutRule] does.
	Put []rule.Rule
	// Delete lists the ids of rules to delete, which must exist.
	Delete []string
	// Prune deletes every rule in the principal's namespaces that is not in Put. For an unrestricted principal, those
	// are the rules without a namespace, and the namespaces that Put names.
	Prune bool
	// If holds conditions on single rules, by id.
	If map[string]Precondition
}

// GetRules returns the latest rules in the principal's namespaces. It runs one single-row query to check the cache, and returns the cached
// rules if the database is unavailable.
func (s *Service) GetRules(ctx context.Context, principal auth.Principal) (*store.Snapshot, error) {
	if err := principal.RequireNamespacedRole(model.RoleViewer); err != nil {
		return nil, err
	}
	if !s.health.IsDown() {
		ctx, cancel := context.WithTimeout(ctx, dbhealth.ReadTimeout)
		defer cancel()
		_ = s.rules.Refresh(ctx) // followChanges logs the same error
	}
	return s.rules.Current().Restrict(principal.Namespaces), nil
}

// GetRule returns one rule, and the snapshot that contains it.
func (s *Service) GetRule(ctx context.Context, principal auth.Principal, id string) (rule.Rule, *store.Snapshot, error) {
	snapshot, err := s.GetRules(ctx, principal)
	if err != nil {
		return rule.Rule{}, nil, err
	}
	r, err := requireRule(snapshot, id)
	return r, snapshot, err
}

// Fingerprint returns the form in which an API key is stored and shown.
func (s *Service) Fingerprint(key string) string { return s.store.Secret().Fingerprint(key) }

// PutRule creates or replaces one rule. Nil r.Overrides keeps the stored overrides, an empty list deletes them all,
// and any other list replaces those that are not pinned.
func (s *Service) PutRule(ctx context.Context, principal auth.Principal, r rule.Rule, options WriteOptions) (WriteResult, error) {
	if err := principal.RequireNamespacedRole(options.requiredRole()); err != nil {
		return WriteResult{}, err
	}
	r, err := withSelectedNamespace(r, principal).Normalize(s.store.Secret())
	if err != nil {
		return WriteResult{}, err
	}
	batch := Batch{Put: []rule.Rule{r}, If: map[string]Precondition{r.ID: options.If}}
	return s.writeBatch(ctx, principal, batch, WriteOptions{DryRun: options.DryRun})
}

// DeleteRule deletes one rule with its overrides and its draft.
func (s *Service) DeleteRule(ctx context.Context, principal auth.Principal, id string, options WriteOptions) (WriteResult, error) {
	return s.editExistingRule(ctx, principal, id, options, func(edit *store.Edit, _ rule.Rule) error {
		deleteRuleAndDraft(edit, id)
		return nil
	})
}

// WriteRules applies a batch atomically. Field errors have paths such as rules[3].limit.
func (s *Service) WriteRules(ctx context.Context, principal auth.Principal, batch Batch, options WriteOptions) (_ WriteResult, err error) {
	if err := principal.RequireNamespacedRole(options.requiredRole()); err != nil {
		return WriteResult{}, err
	}
	batch.Put = slices.Clone(batch.Put)
	for i, r := range batch.Put {
		batch.Put[i] = withSelectedNamespace(r, principal)
	}
	batch.Put, err = rule.NormalizeAll(batch.Put, s.store.Secret())
	if err != nil {
		return WriteResult{}, err
	}
	return s.writeBatch(ctx, principal, batch, options)
}

// writeBatch requires batch.Put to be normalized.
func (s *Service) writeBatch(ctx context.Context, principal auth.Principal, batch Batch, options WriteOptions) (WriteResult, error) {
	var warnings []string
	result, err := s.editRules(ctx, principal, options, func(edit *store.Edit) (err error) {
		if err := options.If.checkRuleSet(edit.Base); err != nil {
			return err
		}
		for id, condition := range batch.If {
			if err := condition.checkRule(edit.Base, id); err != nil {
				return err
			}
		}
		if err := batch.planDeletions(edit, principal); err != nil {
			return err
		}
		// Planned last, so that a draft in Put is not deleted with its original.
		warnings, err = batch.planPuts(edit)
		return err
	})
	if err == nil {
		result.Warnings = append(warnings, collectRuleWarnings(batch.Put, result.Rules)...)
	}
	return result, err
}

// collectRuleWarnings returns at most [rule.MaxErrors] warnings of rules, which have been written to snapshot.
func collectRuleWarnings(rules []rule.Rule, snapshot *store.Snapshot) (warnings []string) {
	ruleExists := func(id string) bool {
		_, exists := snapshot.Rule(id)
		return exists
	}
	for _, r := range rules {
		for _, warning := range r.CollectWarnings(ruleExists) {
			if len(warnings) == rule.MaxErrors {
				return warnings
			}
			warnings = append(warnings, r.ID+": "+warning.Error())
		}
	}
	return warnings
}

func (b Batch) planDeletions(edit *store.Edit, principal auth.Principal) error {
	isPut := make(map[string]bool, len(b.Put))
	isNamespaceNamed := map[string]bool{"": true}
	for _, r := range b.Put {
		isPut[r.ID] = true
		isNamespaceNamed[r.Namespace] = true
	}
	for i, id := range b.Delete {
		if isPut[id] {
			return rule.FieldErrorf(fmt.Sprintf("delete[%d]", i), "%s is also among the rules to write: remove it from one list", id)
		}
		if _, err := requireRule(edit.Base, id); err != nil {
			return err
		}
		deleteRuleAndDraft(edit, id)
	}
	for i := 0; b.Prune && i < len(edit.Base.Rules); i++ {
		r := &edit.Base.Rules[i]
		if !isPut[r.ID] && (principal.IsNamespaced() || isNamespaceNamed[r.Namespace]) {
			edit.DeleteRule(r.ID)
		}
	}
	return nil
}

func (b Batch) planPuts(edit *store.Edit) (warnings []string, _ error) {
	for _, r := range b.Put {
		if err := checkDraftStaysInShadow(edit.Base, r); err != nil {
			return nil, err
		}
		for _, block := range planPut(edit, r) {
			if len(warnings) < rule.MaxErrors {
				warnings = append(warnings, fmt.Sprintf(
					"%s: the override for %.200s was not written, because a pinned block has the same match: delete the block to lift it", r.ID, block.Unpack().Match))
			}
		}
	}
	return warnings, nil
}

// planPut writes r, and returns the pinned blocks that took precedence over overrides of r.
func planPut(edit *store.Edit, r rule.Rule) (retainedBlocks []store.OverrideEntry) {
	list := r.ListOverrides()
	if list == nil {
		edit.PutRule(r)
		return nil
	}
	merged, retainedBlocks := overrides.MergeList(edit.Base.Overrides(r.ID), list, time.Now())
	edit.PutRuleWithOverrides(r, merged)
	return retainedBlocks
}

func requireRule(snapshot *store.Snapshot, id string) (rule.Rule, error) {
	r, exists := snapshot.Rule(id)
	if !exists {
		return r, fmt.Errorf("rule %.128q: %w", id, model.ErrNotFound)
	}
	return r, nil
}

// editExistingRule is editRules for a rule that must exist and satisfy options.If.
func (s *Service) editExistingRule(ctx context.Context, principal auth.Principal, id string, options WriteOptions, plan func(*store.Edit, rule.Rule) error) (WriteResult, error) {
	return s.editRules(ctx, principal, options, func(edit *store.Edit) error {
		r, err := requireRule(edit.Base, id)
		if err != nil {
			return err
		}
		if err := options.If.checkRule(edit.Base, id); err != nil {
			return err
		}
		return plan(edit, r)
	})
}

// editRules is the only path by which rules change. plan runs inside the write transaction, so it must do no I/O.
// It can read and write only the rules in the principal's namespaces.
func (s *Service) editRules(ctx context.Context, principal auth.Principal, options WriteOptions, plan func(*store.Edit) error) (WriteResult, error) {
	if err := principal.RequireNamespacedRole(options.requiredRole()); err != nil {
		return WriteResult{}, err
	}
	var planned *store.Edit
	planAndCapture := func(edit *store.Edit) error {
		planned = edit
		return edit.PlanWithin(principal.Namespaces, plan)
	}
	var snapshot *store.Snapshot
	err := s.health.RunWrite(ctx, func(ctx context.Context) (err error) {
		if options.DryRun {
			snapshot, err = s.rules.DryRunEdit(ctx, planAndCapture)
		} else {
			snapshot, err = s.rules.CommitEdit(ctx, principal.Actor(), planAndCapture)
		}
		return err
	})
	if err != nil {
		return WriteResult{}, err
	}
	if snapshot != planned.Base {
		ctx, cancel := context.WithTimeout(ctx, s.rolloutTimeout)
		defer cancel()
		s.hub.WaitUntilEnforced(ctx, snapshot.Revision)
	}
	changes := planned.Diff()
	outcome := model.Outcome{Revision: snapshot.Revision, Changed: len(changes) > 0, DryRun: options.DryRun, Changes: changes}
	return WriteResult{Outcome: outcome, Rules: snapshot.Restrict(principal.Namespaces)}, nil
}
