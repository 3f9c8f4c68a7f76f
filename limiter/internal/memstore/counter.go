package memstore

import (
	"math"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// storedCounter is a bucket or window in the store. counter.lua implements the same methods.
type storedCounter struct {
	limit    algorithm.Limit
	state    algorithm.State
	retained algorithm.Retained
	// overflowRefill is refill that a full bucket discarded. Usage that is reported late is subtracted from it
	// first, because that refill would have covered a prompt report.
	overflowRefill float64
	// pendingRefund is the total of the refunds that arrived before the report of their charge.
	pendingRefund float64
	demand        float64
}

// baseOverflowRefill covers all that the fleet may leave unreported, and a quarter more for reports in flight.
func baseOverflowRefill(limit *algorithm.Limit) float64 {
	return 1.25 * storeproto.MaxUnreportedFraction * limit.Capacity
}

func (c *storedCounter) reset(now algorithm.Micros) {
	*c = storedCounter{limit: c.limit, state: algorithm.State{At: now}, overflowRefill: baseOverflowRefill(&c.limit)}
}

// advance brings c to now and to the limit of request, and adds attempted to its demand.
func (c *storedCounter) advance(request *storeproto.Counter, attempted float64, now algorithm.Micros) {
	limit := &c.limit
	// The clock of a promoted Redis replica may be behind. The usage then keeps its offset within its window.
	if limit.Kind != algorithm.Bucket && limit.CountBoundaries(now, c.state.At) > 0 {
		c.state.At -= (c.state.At - now + limit.Window - 1) / limit.Window * limit.Window
	}
	c.state.At = min(c.state.At, now)
	c.demand = c.demand*math.Exp(-float64(now-c.state.At)/float64(storeproto.DemandDecay)) + attempted
	if limit.Kind != algorithm.Bucket && limit.CountBoundaries(c.state.At, now) > 0 {
		c.pendingRefund = 0
	}
	if c.retained.IsSet() {
		c.retained.State.At = c.state.At
		deriveMaxDebt(&c.retained.Limit, &request.Limit)
		c.retained.Advance(now)
	}
	c.adoptLimit(request, now)

	// A busy counter also has up to one sync interval of usage in flight.
	busyOverflow := min(limit.RefillIn(storeproto.SyncInterval), c.demand*float64(storeproto.SyncInterval)/float64(storeproto.DemandDecay))
	c.overflowRefill = min(c.overflowRefill+limit.Advance(&c.state, now), baseOverflowRefill(limit)+busyOverflow)
}

// deriveMaxDebt sets the MaxDebt of a stored limit, which the store does not keep, in proportion to requested's.
func deriveMaxDebt(stored, requested *algorithm.Limit) {
	stored.MaxDebt = requested.MaxDebt / requested.Amount * stored.Amount
}

// adoptLimit switches c to request.Limit, unless that is stale and no larger than the limit of a counter in use.
func (c *storedCounter) adoptLimit(request *storeproto.Counter, now algorithm.Micros) {
	if !c.limit.Equal(&request.Limit) {
		deriveMaxDebt(&c.limit, &request.Limit)
		if request.StaleLimit && request.Limit.Capacity <= c.limit.Capacity {
			advanced := c.state
			c.limit.Advance(&advanced, now)
			if c.limit.Usage(&advanced) > 0 {
				return
			}
		}
		algorithm.SwitchLimit(&c.limit, &request.Limit, &c.state, &c.retained, request.LimitChangedAt, now)
	}
	c.limit = request.Limit
}

// applyReport charges the usage in report to the window in which it was admitted.
func (c *storedCounter) applyReport(report *storeproto.Report) {
	limit := &c.limit
	spent := report.Spent
	if limit.Kind == algorithm.Bucket {
		refilled := min(report.Refilled, c.overflowRefill)
		spent -= refilled
		c.overflowRefill -= refilled
	} else {
		spentPrevious := report.SpentPrevious
		if boundaryCount := limit.CountBoundaries(report.At, c.state.At); boundaryCount == 1 {
			spent, spentPrevious = 0, spent
		} else if boundaryCount > 1 {
			spent, spentPrevious = 0, 0
		}
		fitting := min(spentPrevious, max(limit.Amount-c.state.Previous, 0))
		c.state.Previous += fitting
		if !report.NoDebt && !limit.IsCalendar {
			spent += spentPrevious - fitting
		}
	}
	refunded := min(spent, c.pendingRefund)
	spent -= refunded
	c.pendingRefund -= refunded
	c.retained.Adjust(&c.limit, spent, c.state.At)
	if report.NoDebt && !limit.IsCalendar {
		spent = min(spent, max(limit.Capacity-c.state.Used, 0))
	}
	limit.Charge(&c.state, spent)
}

// adjust adds delta to a charge. If the charge may be unreported, a refund beyond the usage waits for its report.
func (c *storedCounter) adjust(delta float64, chargedAt algorithm.Micros, isUnreported bool) {
	c.retained.Adjust(&c.limit, delta, chargedAt)
	excessRefund := c.limit.Adjust(&c.state, delta, chargedAt)
	if isUnreported {
		maxPending := max(storeproto.InitialBudgetFraction*c.limit.Capacity, c.pendingRefund, excessRefund)
		c.pendingRefund = min(c.pendingRefund+excessRefund, maxPending)
	}
}

// computeTTL returns the time until c equals a new counter, plus TTLGrace.
func (c *storedCounter) computeTTL() algorithm.Micros {
	ttl := c.limit.TimeUntilFull(c.state)
	if c.limit.Kind == algorithm.Bucket {
		ttl += c.limit.TimeToRefill(baseOverflowRefill(&c.limit) - c.overflowRefill)
	}
	if c.pendingRefund > 0 {
		ttl = max(ttl, c.limit.Window)
	}
	return max(ttl, c.retained.ExpiresAt-c.state.At) + storeproto.TTLGrace
}

// roundToFloat32 rounds the fields that Redis stores in four bytes.
func (c *storedCounter) roundToFloat32() {
	for _, field := range []*float64{&c.state.Debt, &c.retained.State.Debt, &c.overflowRefill, &c.pendingRefund, &c.demand} {
		*field = float64(float32(*field))
	}
}
