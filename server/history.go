package server

import (
	"context"
	"fmt"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

// maxChangesPerPage bounds the changes listed in one page of history, each of which costs up to four queries.
const maxChangesPerPage = 1000

// ListRevisions returns one page of revisions, newest first. With query.Changes 0 it runs a single query.
func (s *Service) ListRevisions(ctx context.Context, principal auth.Principal, query model.HistoryQuery) ([]model.Revision, error) {
	if err := principal.RequireNamespacedRole(model.RoleViewer); err != nil {
		return nil, err
	}
	query.Namespaces = principal.Namespaces
	query.Limit = clampPageSize(query.Limit)
	query.Changes = min(query.Changes, maxChangesPerPage/query.Limit)
	return s.store.ListRevisions(ctx, query)
}

// GetRevision returns one revision, with its first 1,000 changes.
func (s *Service) GetRevision(ctx context.Context, principal auth.Principal, revision int64) (model.Revision, error) {
	revisions, err := s.ListRevisions(ctx, principal, model.HistoryQuery{Before: revision + 1, Limit: 1, Changes: maxChangesPerPage})
	if err != nil {
		return model.Revision{}, err
	}
	if len(revisions) == 0 || revisions[0].Revision != revision {
		return model.Revision{}, fmt.Errorf("revision %d: %w", revision, model.ErrNotFound)
	}
	return revisions[0], nil
}

// GetRollout reports how many workers enforce a revision.
func (s *Service) GetRollout(ctx context.Context, principal auth.Principal, revision int64) (model.Rollout, error) {
	snapshot, err := s.GetRules(ctx, principal)
	if err != nil {
		return model.Rollout{}, err
	}
	if revision > snapshot.Revision { // the cache may still be loading a large revision
		latest, err := s.store.LatestRevision(ctx)
		if err != nil {
			return model.Rollout{}, err
		}
		if revision > latest {
			return model.Rollout{}, fmt.Errorf("revision %d: %w", revision, model.ErrNotFound)
		}
	}
	return s.hub.View().GetRollout(revision), nil
}

// Rollback creates a revision with the rules and overrides of an earlier one. With a ruleID it restores only that
// rule. A rule that was deleted gets its old counters.
func (s *Service) Rollback(ctx context.Context, principal auth.Principal, revision int64, ruleID string, options WriteOptions) (WriteResult, error) {
	if err := principal.RequireNamespacedRole(options.requiredRole()); err != nil {
		return WriteResult{}, err
	}
	past, err := s.store.LoadSnapshot(ctx, revision)
	if err != nil {
		return WriteResult{}, err
	}
	past = past.Restrict(principal.Namespaces)
	return s.editRules(ctx, principal, options, func(edit *store.Edit) error {
		if ruleID != "" {
			return planRuleRollback(edit, past, ruleID, options.If)
		}
		edit.Summary = fmt.Sprintf("rolled back to revision %d", revision)
		for i := range past.Rules {
			edit.RestoreRule(past, past.Rules[i].ID)
		}
		for i := range edit.Base.Rules {
			if id := edit.Base.Rules[i].ID; past.Version(id) == 0 {
				edit.DeleteRule(id)
			}
		}
		return options.If.checkRuleSet(edit.Base)
	})
}

func planRuleRollback(edit *store.Edit, past *store.Snapshot, id string, condition Precondition) error {
	edit.Summary = fmt.Sprintf("rolled %s back to revision %d", id, past.Revision)
	if past.Version(id) > 0 {
		edit.RestoreRule(past, id)
	} else if _, err := requireRule(edit.Base, id); err != nil {
		return err
	} else {
		deleteRuleAndDraft(edit, id)
	}
	return condition.checkRule(edit.Base, id)
}

// RestoreRule recreates a deleted rule as it was before its deletion, with its overrides and counters. It changes
// no other rule, and fails with [model.ErrExists] if the rule exists.
func (s *Service) RestoreRule(ctx context.Context, principal auth.Principal, id string, options WriteOptions) (WriteResult, error) {
	if err := principal.RequireNamespacedRole(options.requiredRole()); err != nil {
		return WriteResult{}, err
	}
	revisions, err := s.ListRevisions(ctx, principal, model.HistoryQuery{Rule: id, Limit: 1, Changes: 1})
	if err != nil {
		return WriteResult{}, err
	}
	if id == "" || len(revisions) == 0 {
		return WriteResult{}, fmt.Errorf("rule %.128q in the history: %w", id, model.ErrNotFound)
	}
	errNotDeleted := fmt.Errorf("rule %s %w: roll it back instead", id, model.ErrExists)
	deletion := revisions[0]
	if deletion.Changes[0].Kind != rule.Deleted {
		return WriteResult{}, errNotDeleted
	}
	past, err := s.store.LoadSnapshot(ctx, deletion.Revision-1)
	if err != nil {
		return WriteResult{}, err
	}
	past = past.Restrict(principal.Namespaces)
	return s.editRules(ctx, principal, options, func(edit *store.Edit) error {
		if edit.Base.Version(id) > 0 {
			return errNotDeleted
		}
		edit.Summary = fmt.Sprintf("restored %s from revision %d", id, past.Revision)
		edit.RestoreRule(past, id)
		return options.If.checkRule(edit.Base, id)
	})
}
