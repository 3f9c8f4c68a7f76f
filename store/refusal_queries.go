package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

// buildGroupCondition selects the range and the rules of query, in refusals or in refusal_groups.
func (s *Store) buildGroupCondition(query *model.RefusalQuery) (condition string, args []any) {
	condition = `minute >= $1 AND minute < $2`
	args = []any{query.From.Unix(), query.To.Unix()}
	if query.Rule != "" {
		args = append(args, protocol.StorableName(query.Rule))
		condition += ` AND rule_id = $3`
	}
	if query.PermittedRules == nil {
		return condition, args
	}
	// One JSON parameter holds any number of ids.
	ids, _ := json.Marshal(query.PermittedRules)
	args = append(args, string(ids))
	if s.postgresConfig != nil {
		return condition + fmt.Sprintf(` AND rule_id IN (SELECT json_array_elements_text(CAST(CAST($%d AS TEXT) AS JSON)))`, len(args)), args
	}
	return condition + fmt.Sprintf(` AND +rule_id IN (SELECT value FROM json_each($%d))`, len(args)), args
}

// buildRefusalCondition selects the rows of query, and returns the attributes that it filters by.
func (s *Store) buildRefusalCondition(query *model.RefusalQuery) (condition string, args []any, attributes protocol.AttributeSet) {
	condition, args = s.buildGroupCondition(query)
	for _, filter := range []struct {
		column, value string
		attribute     protocol.AttributeSet
	}{
		{"tenant", query.Tenant, lostTenant},
		{"key_fingerprint", query.Key, protocol.KeyAttribute},
		{"address", query.IP, protocol.IPAttribute},
		{"reason", query.Reason, 0},
	} {
		if filter.value != "" {
			args = append(args, protocol.StorableName(filter.value))
			// The second comparison lets the planner use the column's partial index.
			condition += fmt.Sprintf(` AND %[1]s = $%[2]d AND %[1]s <> ''`, filter.column, len(args))
			attributes |= filter.attribute
		}
	}
	if query.User != "" {
		args = append(args, protocol.StorableName(query.User), protocol.StorableName(rule.FoldAccount(query.User)))
		condition += fmt.Sprintf(` AND user_name IN ($%[1]d, $%[2]d) AND user_name <> '' AND (user_name = $%[1]d OR (counted & %[3]d) > 0)`,
			len(args)-1, len(args), protocol.FoldedAccount)
		attributes |= protocol.UserAttribute
	}
	return condition, args, attributes
}

// ListRefusals returns up to limit of the rows that query selects, from its offset. It applies no defaults.
func (s *Store) ListRefusals(ctx context.Context, query *model.RefusalQuery, limit int) ([]protocol.RefusalRow, error) {
	condition, args, _ := s.buildRefusalCondition(query)
	order := `minute DESC, n DESC`
	if query.OrderByCount {
		order = `n DESC, minute DESC`
	}
	return queryRefusalRows(ctx, s.db, fmt.Sprintf(`%s ORDER BY %s, rule_id, subject_id LIMIT %d OFFSET %d`, condition, order, limit, query.Offset), args)
}

// AreRefusalsComplete reports whether no row in the range and the rules of query has lost an attribute that query
// filters by. Without such a filter, it considers every attribute.
func (s *Store) AreRefusalsComplete(ctx context.Context, query *model.RefusalQuery) (isComplete bool, err error) {
	_, _, attributes := s.buildRefusalCondition(query)
	condition, args := s.buildGroupCondition(query)
	statement := fmt.Sprintf(`SELECT NOT EXISTS (SELECT 1 FROM refusal_groups WHERE lost > 0 AND (lost & %d) > 0 AND %s)`, cmp.Or(attributes, allAttributes), condition)
	err = s.db.QueryRowContext(ctx, statement, args...).Scan(&isComplete)
	return isComplete, err
}

// SumRefusals calls visit with the refusals that query selects in each period of step seconds that has any.
func (s *Store) SumRefusals(ctx context.Context, query *model.RefusalQuery, step int64, visit func(at, count int64)) error {
	condition, args, _ := s.buildRefusalCondition(query)
	statement := fmt.Sprintf(`SELECT minute - minute %% %d, CAST(SUM(n) AS BIGINT) FROM refusals WHERE %s GROUP BY 1`, step, condition)
	return forEachRow(ctx, s.db, statement, args, func(rows *sql.Rows) error {
		var at, count int64
		err := rows.Scan(&at, &count)
		if err == nil {
			visit(at, count)
		}
		return err
	})
}
