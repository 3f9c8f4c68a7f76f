package store

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/weir-limiter/weir/server/model"
)

// Bucket identifies the Step seconds of one series that start at At.
type Bucket struct {
	Step   int64
	Series string
	At     int64
}

// CountKey identifies one class of decisions in a bucket.
type CountKey struct {
	Bucket
	Class int
}

// Span selects the buckets of one step whose start is in [From, To).
type Span struct{ Step, From, To int64 }

// WindowKey identifies one region's part of a counter.
type WindowKey struct {
	Counter uint64
	Region  string
}

// Window is the state of a [WindowKey], valid until EndsAt.
type Window struct {
	EndsAt int64
	Body   string
}

// PeakKey identifies the minute of one series that starts at At.
type PeakKey struct {
	Series string
	At     int64
}

// ScanFleetCounts calls visit for each count of the given series in span.
func (s *Store) ScanFleetCounts(ctx context.Context, span Span, series []string, visit func(CountKey, int64)) error {
	if len(series) == 0 {
		return nil
	}
	query := `SELECT series, at, class, n FROM fleet_counts
		WHERE step = $1 AND at >= $2 AND at < $3 AND series IN (` + formatPlaceholders(4, len(series)) + `)`
	return s.scanCounts(ctx, query, span, series, visit)
}

// ScanFleetTotals calls visit for each class of every series, with its sum over span.
func (s *Store) ScanFleetTotals(ctx context.Context, span Span, visit func(CountKey, int64)) error {
	return s.scanCounts(ctx, `SELECT series, MIN(at), class, CAST(SUM(n) AS BIGINT) FROM fleet_counts
		WHERE step = $1 AND at >= $2 AND at < $3 GROUP BY series, class`, span, nil, visit)
}

func (s *Store) scanCounts(ctx context.Context, query string, span Span, series []string, visit func(CountKey, int64)) error {
	args := append([]any{span.Step, span.From, span.To}, toArguments(series)...)
	return forEachRow(ctx, s.db, query, args, func(rows *sql.Rows) error {
		key := CountKey{Step: span.Step}
		var count int64
		if err := rows.Scan(&key.Series, &key.At, &key.Class, &count); err != nil {
			return err
		}
		visit(key, count)
		return nil
	})
}

// RaiseFleetPeaks sets each field of the stored peaks to the maximum of its stored and given values.
func (s *Store) RaiseFleetPeaks(ctx context.Context, peaks map[PeakKey]model.Peak) error {
	if len(peaks) == 0 {
		return nil
	}
	var rows [][]any
	for key, peak := range peaks {
		rows = append(rows, []any{key.Series, key.At, peak.Checks, peak.Allowed, peak.Refused})
	}
	var assignments []string
	for _, column := range []string{"checks", "allowed", "refused"} {
		// Postgres and SQLite have no two-argument maximum in common.
		assignments = append(assignments, fmt.Sprintf(`%[1]s = CASE WHEN excluded.%[1]s > fleet_peaks.%[1]s THEN excluded.%[1]s ELSE fleet_peaks.%[1]s END`, column))
	}
	return s.writeHistory(ctx, func(tx *sql.Tx) error {
		return upsertRows(ctx, tx, `fleet_peaks (series, at, checks, allowed, refused)`,
			`ON CONFLICT (series, at) DO UPDATE SET `+strings.Join(assignments, ", "), rows)
	})
}

// ScanFleetPeaks calls visit for each minute of series that starts at or after since.
func (s *Store) ScanFleetPeaks(ctx context.Context, series string, since int64, visit func(at int64, peak model.Peak)) error {
	query := `SELECT at, checks, allowed, refused FROM fleet_peaks WHERE series = $1 AND at >= $2`
	return forEachRow(ctx, s.db, query, []any{series, since}, func(rows *sql.Rows) error {
		var at int64
		var peak model.Peak
		if err := rows.Scan(&at, &peak.Checks, &peak.Allowed, &peak.Refused); err != nil {
			return err
		}
		visit(at, peak)
		return nil
	})
}

// ListFleetTops returns the stored top lists of one series in span, oldest first.
func (s *Store) ListFleetTops(ctx context.Context, span Span, series string) ([]string, error) {
	return s.queryBodies(ctx, `SELECT body FROM fleet_tops WHERE step = $1 AND series = $2 AND at >= $3 AND at < $4 ORDER BY at`,
		span.Step, series, span.From, span.To)
}

// ListFleetWindows returns the bodies of up to limit windows that end after now, latest end first.
func (s *Store) ListFleetWindows(ctx context.Context, now int64, limit int) ([]string, error) {
	return s.queryBodies(ctx, `SELECT body FROM fleet_windows WHERE ends > $1 ORDER BY ends DESC LIMIT $2`, now, limit)
}

func (s *Store) queryBodies(ctx context.Context, query string, args ...any) (bodies []string, err error) {
	err = forEachRow(ctx, s.db, query, args, func(rows *sql.Rows) error {
		bodies = append(bodies, "")
		return rows.Scan(&bodies[len(bodies)-1])
	})
	return bodies, err
}
