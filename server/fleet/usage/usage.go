// Package usage answers billing queries: admitted cost by tenant, rule, region and period.
package usage

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/fleet/eventlog"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

const (
	// A page of defaultPageRows is about 1 MB of JSON, and one of maxPageRows about 10 MB.
	defaultPageRows = 10_000
	maxPageRows     = 100_000
	// defaultRange covers any calendar month.
	defaultRange = 31 * model.Day
)

var stepsByPeriod = map[string]int64{"": store.HourStep, "hour": store.HourStep, "day": store.DayStep, "total": 0, "billing_period": billingStep}

// Reader reads usage. It is safe for concurrent use. An invalid query gets a [rule.FieldErrors].
type Reader struct {
	// GetCalendar must be set before a query by billing period.
	GetCalendar func() BillingCalendar

	store     *store.Store
	compactor *eventlog.Compactor
	// exportSlots is a semaphore for CSV exports.
	exportSlots chan struct{}
}

// NewReader returns a reader that uses compactor to add the latest reports to the usage table before each query.
func NewReader(db *store.Store, compactor *eventlog.Compactor) *Reader {
	return &Reader{store: db, compactor: compactor, exportSlots: make(chan struct{}, maxConcurrentExports)}
}

// GetPage returns one page of usage, which includes every acknowledged report.
func (r *Reader) GetPage(ctx context.Context, query model.UsageQuery) (model.UsagePage, error) {
	return r.readPage(ctx, query, r.compactor.RollUp)
}

// PreviewPage is [Reader.GetPage] with a bounded wait. isStale reports that the latest reports may be missing.
func (r *Reader) PreviewPage(ctx context.Context, query model.UsageQuery) (page model.UsagePage, isStale bool, err error) {
	page, err = r.readPage(ctx, query, func(ctx context.Context) (err error) {
		isStale, err = r.compactor.RollUpWithTimeout(ctx)
		return err
	})
	return page, isStale, err
}

func (r *Reader) readPage(ctx context.Context, query model.UsageQuery, rollUp func(context.Context) error) (model.UsagePage, error) {
	storeQuery, err := buildStoreQuery(query, time.Now())
	if err != nil {
		return model.UsagePage{}, err
	}
	if err := rollUp(ctx); err != nil {
		return model.UsagePage{}, err
	}
	rowCount := cmp.Or(query.Limit, defaultPageRows)
	storeQuery.Limit = int64(rowCount) + 1 // the extra row shows whether another page follows
	storeQuery.Offset = int64(query.Offset)
	page := model.UsagePage{Usage: []model.Usage{}}
	err = r.scanRows(ctx, storeQuery, func(row model.Usage) error {
		page.More = len(page.Usage) == rowCount
		if !page.More {
			page.Usage = append(page.Usage, row)
		}
		return nil
	})
	if err == nil && query.WithTotals {
		page.Totals, err = r.readTotals(ctx, storeQuery)
	}
	return page, err
}

// readTotals sums by rule every row that query selects, ignoring its paging.
func (r *Reader) readTotals(ctx context.Context, query store.UsageQuery) (totals []model.UsageTotal, _ error) {
	query.Step = min(query.Step, 0) // keeps billingStep, whose rows cover more than the range
	query.SumTenants = true
	query.SplitsAttributes = false
	query.Limit = math.MaxInt64
	query.Offset = 0
	err := r.scanRows(ctx, query, func(row model.Usage) error {
		totals = append(totals, model.UsageTotal{Rule: row.Rule, Cost: row.Cost, Unit: row.Unit})
		return nil
	})
	return totals, err
}

func (r *Reader) scanRows(ctx context.Context, query store.UsageQuery, visit func(model.Usage) error) error {
	scan := r.store.ScanFleetUsage
	if query.Step == billingStep {
		scan = r.scanBillingPeriods
	}
	return scan(ctx, query, func(key store.UsageKey, cost int64) error {
		return visit(model.Usage{
			Hour: time.Unix(key.Hour, 0).UTC(), Tenant: key.Tenant, Rule: key.Rule, Region: key.Region,
			Cost: cost, Unit: key.Unit, Attributes: key.Attributes,
		})
	})
}

// buildStoreQuery validates query and applies its defaults. The result has no paging.
func buildStoreQuery(query model.UsageQuery, now time.Time) (store.UsageQuery, error) {
	// The default end is a later midnight, because daily rows are faster to read and a worker's clock may be ahead.
	to := cmp.Or(query.To, now.Add(2*model.Day).Truncate(model.Day))
	from := cmp.Or(query.From, cmp.Or(query.To, now).Add(-defaultRange))
	step, isKnownPeriod := stepsByPeriod[query.By]
	var fieldError rule.FieldError
	switch {
	case !isKnownPeriod:
		fieldError = rule.FieldError{Field: "by", Problem: fmt.Sprintf("%.60q is not one of hour, day, billing_period and total", query.By)}
	case !query.To.IsZero() && !to.After(from):
		fieldError = rule.FieldError{Field: "to", Problem: "must be later than from"}
	case query.Limit < 0 || query.Limit > maxPageRows:
		fieldError = rule.FieldError{Field: "limit", Problem: fmt.Sprintf("must be from 1 to %d; the CSV form has every row", maxPageRows)}
	case query.Offset < 0:
		fieldError = rule.FieldError{Field: "offset", Problem: "must not be negative"}
	default:
		return store.UsageQuery{
			From: from.Truncate(time.Hour).Unix(), To: to.Unix(), Step: step, SplitsAttributes: query.Split, Limit: math.MaxInt64,
			TenantSearch: strings.TrimSpace(query.TenantSearch), SumTenants: query.SumTenants, Namespaces: query.Namespaces,
			Tenant: protocol.StorableName(query.Tenant), Rule: protocol.StorableName(query.Rule), Region: protocol.StorableName(query.Region),
		}, nil
	}
	return store.UsageQuery{}, rule.FieldErrors{fieldError}
}
