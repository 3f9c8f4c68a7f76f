// Package tuning answers queries about the past: who was refused, and how much the subjects of a rule attempted.
package tuning

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/fleet/eventlog"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

const (
	// maxPageRows is about 6 MB of JSON.
	maxPageRows = 10_000
	// maxStoredRefusalRows bounds the refusal history at about 2 GB.
	maxStoredRefusalRows = 2_000_000
)

// Reader reads refusal history and demand. It is safe for concurrent use. An invalid query gets a [rule.FieldErrors].
type Reader struct {
	store     *store.Store
	compactor *eventlog.Compactor
	retention time.Duration
}

// NewReader returns a reader of the last retention, which defaults to [model.Month].
func NewReader(db *store.Store, compactor *eventlog.Compactor, retention time.Duration) *Reader {
	return &Reader{store: db, compactor: compactor, retention: cmp.Or(retention, model.Month)}
}

// findOldest returns the start of the retained history. The extra day covers a range that is widened to a step.
func (r *Reader) findOldest() time.Time { return time.Now().Add(-r.retention - model.Day) }

// Prune deletes expired history, and aggregates refusals beyond maxStoredRefusalRows.
func (r *Reader) Prune(ctx context.Context) error {
	if err := r.store.PruneRefusalsAndDemand(ctx, r.findOldest().Unix()); err != nil {
		return err
	}
	return r.store.CompactRefusals(ctx, maxStoredRefusalRows)
}

// rollUp adds the acknowledged reports to the tables.
func (r *Reader) rollUp(ctx context.Context, allowStale bool) error {
	if !allowStale {
		return r.compactor.RollUp(ctx)
	}
	_, err := r.compactor.RollUpWithTimeout(ctx)
	return err
}

// normalizeQuery validates query, applies its defaults, and widens its range to whole minutes.
func normalizeQuery(query *model.RefusalQuery) error {
	query.To = cmp.Or(query.To, time.Now())
	query.From = cmp.Or(query.From, query.To.Add(-model.Day))
	query.Limit = cmp.Or(query.Limit, maxPageRows)
	address, isAddress := rule.ParseAddress(strings.TrimSuffix(query.IP, "/64"))
	_, isFingerprint := rule.ParseFingerprint(query.Key)
	switch {
	case !query.To.After(query.From):
		return rule.FieldErrorf("to", "must be later than from")
	case query.Limit < 0 || query.Limit > maxPageRows:
		return rule.FieldErrorf("limit", "must be from 1 to %d", maxPageRows)
	case query.Offset < 0:
		return rule.FieldErrorf("offset", "must not be negative")
	case query.Key != "" && !isFingerprint:
		return rule.FieldErrorf("key", "give the key's whole fingerprint (fp:…)")
	case query.Reason != "" && !slices.Contains(limiter.Reasons, limiter.Reason(query.Reason)):
		return rule.FieldErrorf("reason", "%.60q is unknown: %s", query.Reason, rule.SuggestName(query.Reason, limiter.Reasons))
	case query.IP != "" && !isAddress:
		return rule.FieldErrorf("ip", "%.60q is not an IP address or an IPv6 /64", query.IP)
	case isAddress:
		query.IP = rule.FormatClient(address)
	}
	query.From = query.From.Truncate(time.Minute).UTC()
	query.To = query.To.Add(time.Minute - 1).Truncate(time.Minute).UTC()
	return nil
}

// ListRefusals returns one page of refusal history.
func (r *Reader) ListRefusals(ctx context.Context, query model.RefusalQuery) (model.RefusalPage, error) {
	if err := normalizeQuery(&query); err != nil {
		return model.RefusalPage{}, err
	}
	if err := r.rollUp(ctx, query.AllowStale); err != nil {
		return model.RefusalPage{}, err
	}
	rows, err := r.store.ListRefusals(ctx, &query, query.Limit+1) // the extra row shows whether another page follows
	if err != nil {
		return model.RefusalPage{}, err
	}
	page := model.RefusalPage{From: query.From, To: query.To, Refusals: []model.Refusal{}, More: len(rows) > query.Limit}
	for _, row := range rows[:min(len(rows), query.Limit)] {
		refusal := model.Refusal{
			Minute: time.Unix(row.Minute, 0).UTC(), Rule: row.Rule, Reason: row.Reason, Tenant: row.Tenant, User: row.User, Key: row.Key, IP: row.IP,
			Count: row.Count, Limit: row.Limit, Summed: row.Aggregation != protocol.BySubject,
		}
		if json.Unmarshal([]byte(row.Example), &refusal.Example) != nil {
			refusal.Example = nil
		}
		page.Refusals = append(page.Refusals, refusal)
	}
	if !query.From.Before(r.findOldest()) {
		page.Complete, err = r.store.AreRefusalsComplete(ctx, &query)
	}
	return page, err
}

// GetRefusalSeries returns the refusals of one subject over time, up to the last rollup. Only Refused is set.
func (r *Reader) GetRefusalSeries(ctx context.Context, query model.RefusalQuery) (model.Series, error) {
	if err := normalizeQuery(&query); err != nil {
		return model.Series{}, err
	}
	// A chart is legible with up to maxPoints.
	const maxPoints = 180
	series := model.Series{Step: model.Month}
	for _, step := range []time.Duration{model.Week, model.Day, 6 * time.Hour, time.Hour, 15 * time.Minute, 5 * time.Minute, time.Minute} {
		if query.To.Sub(query.From)/step <= maxPoints {
			series.Step = step
		}
	}
	step := int64(series.Step / time.Second)
	start := query.From.Unix() / step * step
	for at := start; at < query.To.Unix() || len(series.Points) < 2; at += step {
		series.Points = append(series.Points, model.Point{At: time.Unix(at, 0).UTC()})
	}
	err := r.store.SumRefusals(ctx, &query, step, func(at, count int64) {
		series.Points[(at-start)/step].Refused += count
		series.Total.Refused += count
	})
	return series, err
}
