package store

import (
	"context"
	"database/sql"
	"errors"

	"github.com/weir-limiter/weir/internal/demand"
)

// DemandKey identifies the measurements of one rule in one [demand.FormatShape].
type DemandKey struct{ Rule, Shape string }

// TimedDelta is a delta with the Unix time at which a server received it.
type TimedDelta struct {
	demand.Delta
	ReceivedAt int64
}

// openStep is the step of the row that holds a key's open windows.
const openStep = 0

// addDemand adds deltas, which are in order of arrival, to the open windows, and moves the completed windows to the
// hourly and daily summaries. It replaces a corrupt row, which would otherwise fail every later rollup.
func (k DemandKey) addDemand(ctx context.Context, tx *sql.Tx, deltas []TimedDelta) error {
	body, err := k.readBody(ctx, tx, openStep, 0)
	if err != nil {
		return err
	}
	windows, _ := demand.DecodeOpenWindows(body)
	var now, lastEnd int64
	for _, delta := range deltas {
		now = delta.ReceivedAt
		lastEnd = max(lastEnd, delta.End)
		windows.Add(&delta.Delta, now)
	}
	summaries := map[Span]*demand.Summary{}
	for end, window := range windows.TakeCompleted(now) {
		for _, step := range []int64{HourStep, DayStep} {
			start := (end - 1) / step * step
			span := Span{step, start, start + step}
			if summaries[span] == nil {
				if body, err = k.readBody(ctx, tx, step, start); err != nil {
					return err
				}
				summaries[span], _ = demand.DecodeSummary(body)
			}
			summaries[span].AddWindow(window)
		}
	}
	rows := [][]any{{k.Rule, k.Shape, openStep, 0, max(lastEnd, now), windows.Encode()}}
	for span, summary := range summaries {
		rows = append(rows, []any{k.Rule, k.Shape, span.Step, span.From, span.To, summary.Encode()})
	}
	return upsertRows(ctx, tx, `demand (rule_id, shape, step, at, ends, body)`,
		`ON CONFLICT (rule_id, shape, step, at) DO UPDATE SET ends = excluded.ends, body = excluded.body`, rows)
}

// readBody returns "" if there is no such row.
func (k DemandKey) readBody(ctx context.Context, q querier, step, at int64) (body string, err error) {
	err = q.QueryRowContext(ctx, `SELECT body FROM demand WHERE rule_id = $1 AND shape = $2 AND step = $3 AND at = $4`, k.Rule, k.Shape, step, at).Scan(&body)
	if errors.Is(err, sql.ErrNoRows) {
		return "", nil
	}
	return body, err
}

// ReadDemand summarizes the windows of key that end after since, which is the start of an hour in Unix time.
// hasEndedWindow reports whether any of them had ended by now.
func (s *Store) ReadDemand(ctx context.Context, key DemandKey, since, now int64) (total *demand.Summary, hasEndedWindow bool, err error) {
	firstMidnight := (since + DayStep - 1) / DayStep * DayStep
	const query = `SELECT step, body FROM demand WHERE rule_id = $1 AND shape = $2 AND step = $3 AND at >= $4 AND at < $5
		UNION ALL SELECT step, body FROM demand WHERE rule_id = $1 AND shape = $2 AND step = $6 AND at >= $5
		UNION ALL SELECT step, body FROM demand WHERE rule_id = $1 AND shape = $2 AND step = $7`
	total = &demand.Summary{}
	err = forEachRow(ctx, s.db, query, []any{key.Rule, key.Shape, HourStep, since, firstMidnight, DayStep, openStep}, func(rows *sql.Rows) error {
		var step int64
		var body string
		if err := rows.Scan(&step, &body); err != nil {
			return err
		}
		if step != openStep {
			summary, err := demand.DecodeSummary(body)
			total.Merge(summary)
			hasEndedWindow = true
			return err
		}
		windows, err := demand.DecodeOpenWindows(body)
		for end, window := range windows {
			if end > since {
				total.AddWindow(window)
				hasEndedWindow = hasEndedWindow || end <= now
			}
		}
		return err
	})
	return total, hasEndedWindow, err
}
