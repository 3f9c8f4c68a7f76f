package web

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

// These limits bound the size of a page when a revision changes thousands of rules. Further changes are only counted.
const (
	revisionsPerPage      = 20
	maxChangesPerRevision = 5
	maxChangesPerRollback = 100
)

// loadRevisions returns a page of the history of one rule, or of all rules if ruleID is empty.
func (c *console) loadRevisions(r request, ruleID string) ([]model.Revision, pagination, error) {
	revisions, err := c.service.ListRevisions(r.Context(), r.principal, model.HistoryQuery{
		Rule:    ruleID,
		Before:  r.parseIntParam("before"),
		Limit:   revisionsPerPage + 1,
		Changes: maxChangesPerRevision,
	})
	if err != nil || len(revisions) <= revisionsPerPage {
		return revisions, pagination{}, err
	}
	nextURL := r.buildPageURL("before", formatInt(revisions[revisionsPerPage-1].Revision))
	return revisions[:revisionsPerPage], pagination{nextURL: nextURL}, nil
}

func (c *console) showHistory(r request) (view, error) {
	snapshot, err := c.service.GetRules(r.Context(), r.principal)
	if err != nil {
		return view{}, err
	}
	ruleID := strings.TrimSpace(r.Form.Get("rule"))
	revisions, pages, err := c.loadRevisions(r, ruleID)
	return view{title: "History", section: historySection, body: historyPage(r, snapshot, ruleID, revisions, pages)}, err
}

// listRestorableRules returns the ids of the rules that revision deleted and that are absent from snapshot. Drafts
// are omitted, because enforcing or discarding a trial deletes one.
func listRestorableRules(revision model.Revision, snapshot *store.Snapshot) (ids []string) {
	for _, change := range revision.Changes {
		if change.Kind == rule.Deleted && snapshot.Version(change.Rule) == 0 && !strings.HasSuffix(change.Rule, model.DraftSuffix) {
			ids = append(ids, change.Rule)
		}
	}
	return ids
}

func (c *console) restoreRule(r request) (view, error) {
	result, err := c.service.RestoreRule(r.Context(), r.principal, r.ruleID(), server.WriteOptions{})
	if err != nil {
		return view{}, err
	}
	return redirectTo(buildRuleURL(r.ruleID()), "Restored "+r.ruleID()+" as revision "+formatInt(result.Revision)+".")
}

func (c *console) showRuleHistory(r request) (view, error) {
	stored, err := c.loadRule(r)
	if err != nil {
		return view{}, err
	}
	revisions, pages, err := c.loadRevisions(r, stored.ID)
	body := ruleHistoryPage(r, stored, revisions, pages)
	return view{title: "History of " + stored.ID, section: rulesSection, refreshInterval: configRefreshInterval, body: body}, err
}

func diffRevision(revision model.Revision) []rule.Change {
	var before, after []rule.Rule
	for _, change := range revision.Changes {
		if change.Before != nil {
			before = append(before, *change.Before)
		}
		if change.After != nil {
			after = append(after, *change.After)
		}
	}
	return rule.Diff(before, after)
}

// runRollback requires a valid "to" parameter, because defaulting to revision 0 would delete every rule.
func (c *console) runRollback(r request, options server.WriteOptions) (server.WriteResult, error) {
	revision, err := strconv.ParseUint(r.Form.Get("to"), 10, 63)
	if err != nil {
		return server.WriteResult{}, httpError{http.StatusBadRequest, "The URL names no revision in its \"to\" parameter. Choose one from the history."}
	}
	return c.service.Rollback(r.Context(), r.principal, int64(revision), r.Form.Get("rule"), options)
}

// showRollback displays the changes of a dry run. Its form carries the version that they were computed from.
func (c *console) showRollback(r request) (view, error) {
	plan, err := c.runRollback(r, server.WriteOptions{DryRun: true})
	if err != nil {
		return view{}, err
	}
	version := plan.Revision
	if id := r.Form.Get("rule"); id != "" {
		version = plan.Rules.Version(id)
	}
	return view{title: "Roll back", section: historySection, body: rollbackPage(r, plan.Changes, version)}, nil
}

func (c *console) submitRollback(r request) (view, error) {
	if r.Form.Get("namespace") != r.namespace {
		return view{}, httpError{http.StatusPreconditionFailed, "The namespace was switched in another tab. Review the changes again."}
	}
	outcome, err := c.runRollback(r, r.requireFormVersion())
	if err != nil {
		return view{}, err
	}
	nextURL := historySection.url
	if id := r.Form.Get("rule"); outcome.Rules.Version(id) > 0 {
		nextURL = buildRuleURL(id) + "/history"
	}
	return redirectTo(nextURL, "Rolled back as revision "+formatInt(outcome.Revision)+".")
}

// listRollbackFallbackURLs returns the rollback page first, which displays the changes for the current version.
func listRollbackFallbackURLs(r request) []string {
	return []string{buildURL(rollbackPath, "to", r.Form.Get("to"), "rule", r.Form.Get("rule")), historySection.url}
}
