package store

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/weir-limiter/weir/server/model"
)

// UsageKey identifies a usage row. Hour is the start of the period that the row sums.
type UsageKey struct {
	Hour                 int64
	Tenant, Rule, Region string
	// Unit and Attributes are empty unless the rule has a unit.
	Unit, Attributes string
}

// UsageQuery selects the hours whose start is in [From, To). An empty Tenant, Rule or Region matches all.
type UsageQuery struct {
	From, To             int64
	Tenant, Rule, Region string
	// Namespaces selects the rules whose ids belong to them.
	Namespaces model.Namespaces
	// TenantSearch is a case-insensitive substring of the tenant.
	TenantSearch string
	// SumTenants merges all tenants and regions into rows in which both are empty.
	SumTenants bool
	// SplitsAttributes keeps rows with different Attributes apart.
	SplitsAttributes bool
	// Step is the period that each row sums: [HourStep], [DayStep], or zero for the whole range.
	Step          int64
	Limit, Offset int64
}

// Usage is stored at both of these steps, in seconds.
const (
	HourStep = 3600
	DayStep  = 24 * HourStep
)

// maxStoredCost is under half of the BIGINT range, so that adding two stored costs cannot overflow. An
// overflow would fail every later rollup.
const maxStoredCost = 4_000_000_000_000_000_000

func addUsage(ctx context.Context, tx *sql.Tx, hourlyCosts map[UsageKey]int64) error {
	var rows, unitRows [][]any
	addRow := func(step int64, key UsageKey, cost int64) {
		row := []any{cost, step, key.Hour, key.Tenant, key.Rule, key.Region}
		if key.Unit == "" {
			rows = append(rows, row)
		} else {
			unitRows = append(unitRows, append(row, key.Unit, key.Attributes))
		}
	}
	dailyCosts := make(map[UsageKey]int64, len(hourlyCosts))
	for key, cost := range hourlyCosts {
		addRow(HourStep, key, cost)
		key.Hour -= key.Hour % DayStep
		dailyCosts[key] = max(min(dailyCosts[key]+cost, maxStoredCost), -maxStoredCost)
	}
	for key, cost := range dailyCosts {
		addRow(DayStep, key, cost)
	}
	const keyColumns = `step, hour, tenant, rule_id, region`
	if err := addCosts(ctx, tx, `fleet_usage`, keyColumns, rows); err != nil {
		return err
	}
	return addCosts(ctx, tx, `fleet_unit_usage`, keyColumns+`, unit, attributes`, unitRows)
}

// addCosts adds rows, each a cost followed by keyColumns, to table.
func addCosts(ctx context.Context, tx *sql.Tx, table, keyColumns string, rows [][]any) error {
	onConflict := fmt.Sprintf(`ON CONFLICT (%s) DO UPDATE SET cost = %[2]s.cost + excluded.cost
		WHERE ABS(%[2]s.cost + excluded.cost) <= %d`, keyColumns, table, int64(maxStoredCost))
	return upsertRows(ctx, tx, table+` (cost, `+keyColumns+`)`, onConflict, rows)
}

// splitRange covers complete days with daily rows, unless the query is by hour.
func (q UsageQuery) splitRange() []Span {
	firstMidnight := q.From + (DayStep-q.From%DayStep)%DayStep
	lastMidnight := q.To - q.To%DayStep
	if q.Step == HourStep || firstMidnight >= lastMidnight {
		return []Span{{HourStep, q.From, q.To}}
	}
	return []Span{{HourStep, q.From, firstMidnight}, {DayStep, firstMidnight, lastMidnight}, {HourStep, lastMidnight, q.To}}
}

func (q UsageQuery) buildStatement() (statement string, args []any) {
	args = []any{q.Limit, q.Offset}
	conditions := ""
	for _, filter := range []struct{ column, value string }{{"tenant", q.Tenant}, {"rule_id", q.Rule}, {"region", q.Region}} {
		if filter.value != "" {
			args = append(args, filter.value)
			conditions += fmt.Sprintf(` AND %s = $%d`, filter.column, len(args))
		}
	}
	if q.TenantSearch != "" {
		args = append(args, toContainsPattern(q.TenantSearch))
		conditions += ` AND ` + formatContains("tenant", len(args))
	}
	if len(q.Namespaces) > 0 {
		var isVisible string
		isVisible, args = formatNamespaceCondition(q.Namespaces, args)
		conditions += ` AND rule_id IN (` + selectIDOwners + ` AND ` + isVisible + `)`
	}
	columns := `hour, tenant, rule_id, region`
	if q.SumTenants {
		columns = `hour, '' AS tenant, rule_id, '' AS region`
	}
	attributes := `'' AS attributes`
	if q.SplitsAttributes {
		attributes = `attributes`
	}
	var selects []string
	for _, span := range q.splitRange() {
		where := fmt.Sprintf(`WHERE step = %d AND hour >= %d AND hour < %d%s`, span.Step, span.From, span.To, conditions)
		selects = append(selects,
			fmt.Sprintf(`SELECT %s, '' AS unit, '' AS attributes, cost FROM fleet_usage %s`, columns, where),
			fmt.Sprintf(`SELECT %s, unit, %s, CAST(SUM(cost) AS BIGINT) FROM fleet_unit_usage %s GROUP BY 1, 2, 3, 4, 5, 6`, columns, attributes, where))
	}
	union := strings.Join(selects, ` UNION ALL `)
	if q.Step == HourStep && !q.SumTenants {
		return union + ` ORDER BY 1, 2, 3, 4, 5, 6 LIMIT $1 OFFSET $2`, args
	}
	periodStart := `MIN(hour)`
	groupColumns := `2, 3, 4, 5, 6`
	if q.Step > 0 {
		periodStart = fmt.Sprintf(`hour - hour %% %d`, q.Step)
		groupColumns = `1, 2, 3, 4, 5, 6`
	}
	return fmt.Sprintf(`SELECT %s, tenant, rule_id, region, unit, attributes, CAST(SUM(cost) AS BIGINT) FROM (%s) AS spans
		GROUP BY %[3]s ORDER BY %[3]s LIMIT $1 OFFSET $2`, periodStart, union, groupColumns), args
}

// ScanFleetUsage calls visit for each row that query selects, ordered by time, tenant, rule and region.
func (s *Store) ScanFleetUsage(ctx context.Context, query UsageQuery, visit func(UsageKey, int64) error) error {
	statement, args := query.buildStatement()
	return forEachRow(ctx, s.db, statement, args, func(rows *sql.Rows) error {
		var key UsageKey
		var cost int64
		if err := rows.Scan(&key.Hour, &key.Tenant, &key.Rule, &key.Region, &key.Unit, &key.Attributes, &cost); err != nil {
			return err
		}
		return visit(key, cost)
	})
}
