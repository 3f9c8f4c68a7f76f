package store

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

// selectIDOwners selects the last change of each rule id, whose namespace owns the id. Traffic and usage are stored
// by id, so the id of a deleted rule stays with its namespace.
const selectIDOwners = `SELECT rule_id FROM changes c WHERE revision = (SELECT MAX(revision) FROM changes WHERE rule_id = c.rule_id)`

// namespacesColumn scans the result of encodeNamespaces into target.
type namespacesColumn struct{ target *model.Namespaces }

func (c namespacesColumn) Scan(value any) error {
	var text sql.NullString
	err := text.Scan(value)
	if text.String != "" {
		*c.target = strings.Split(text.String, ",")
	}
	return err
}

func encodeNamespaces(namespaces model.Namespaces) string { return strings.Join(namespaces, ",") }

// formatNamespaceCondition returns a condition on the column namespace, and args with its parameters appended.
func formatNamespaceCondition(namespaces model.Namespaces, args []any) (string, []any) {
	if len(namespaces) == 0 {
		return `TRUE`, args
	}
	return `namespace IN (` + formatPlaceholders(len(args)+1, len(namespaces)) + `)`, append(args, toArguments(namespaces)...)
}

// Restrict returns a snapshot that has only the rules in namespaces.
func (s *Snapshot) Restrict(namespaces model.Namespaces) *Snapshot {
	if len(namespaces) == 0 {
		return s
	}
	restricted := &Snapshot{Revision: s.Revision, generations: map[string]int64{}}
	for i := range s.Rules {
		if r := &s.Rules[i]; namespaces.Includes(r.Namespace) {
			restricted.Rules = append(restricted.Rules, *r)
			restricted.metadata = append(restricted.metadata, s.metadata[i])
			restricted.generations[r.ID] = s.generations[r.ID]
		}
	}
	return restricted
}

// PlanWithin calls plan with a Base that has only the rules in namespaces. If plan writes any other rule, the edit
// fails with [model.ErrForbidden].
func (e *Edit) PlanWithin(namespaces model.Namespaces, plan func(*Edit) error) error {
	base := e.Base
	defer func() { e.Base = base }()
	e.namespaces = namespaces
	e.Base = base.Restrict(namespaces)
	return plan(e)
}

// getNamespace returns the namespace that a changed rule has after the edit, or had before its deletion.
func (e *Edit) getNamespace(id string) string {
	if body := e.writes[id].body; body != nil {
		return body.Namespace
	}
	old, _ := e.Base.Rule(id)
	return old.Namespace
}

// validateNamespaces rejects a write outside e.namespaces, and a replaces list that leaves its rule's namespace.
func (e *Edit) validateNamespaces(ctx context.Context, q querier) error {
	// ownedIDs must not belong to another namespace. A draft's id belongs with its original's.
	ownedIDs := map[string]bool{}
	for _, id := range e.listChangedIDs() {
		if !e.namespaces.Includes(e.getNamespace(id)) {
			return fmt.Errorf("%w: rule %s is outside the namespaces of this request (%s): set its namespace, or give --namespace",
				model.ErrForbidden, id, e.namespaces)
		}
		if err := e.validateReplacedNamespaces(e.writes[id].body); err != nil {
			return err
		}
		if e.writes[id].kind == rule.Created {
			ownedIDs[id] = true
			ownedIDs[strings.TrimSuffix(id, model.DraftSuffix)] = true
		}
	}
	if len(e.namespaces) == 0 {
		return nil
	}
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(ownedIDs)), maxInListLength) {
		isPermitted, args := formatNamespaceCondition(e.namespaces, toArguments(ids))
		statement := selectIDOwners + ` AND rule_id IN (` + formatPlaceholders(1, len(ids)) + `) AND NOT ` + isPermitted
		err := forEachRow(ctx, q, statement, args, func(rows *sql.Rows) error {
			var id string
			if err := rows.Scan(&id); err != nil {
				return err
			}
			return fmt.Errorf("%w: the id %s belongs to a current or deleted rule outside the namespaces of this request (%s): choose another id",
				model.ErrForbidden, id, e.namespaces)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *Edit) validateReplacedNamespaces(r *rule.Rule) error {
	if r == nil {
		return nil
	}
	for _, id := range r.Replaces {
		replaced, exists := e.Base.Rule(id)
		if write := e.writes[id]; write != nil {
			exists = write.kind != rule.Deleted
			replaced.Namespace = e.getNamespace(id)
		}
		if !exists || r.MayReplace(&replaced) {
			continue
		}
		err := rule.FieldErrorf("replaces", "%s may replace only rules in its namespace %s, and %s is not one", r.ID, r.Namespace, id)
		if !e.namespaces.Includes(replaced.Namespace) {
			return fmt.Errorf("%w: %s", model.ErrForbidden, err.Error())
		}
		return err
	}
	return nil
}
