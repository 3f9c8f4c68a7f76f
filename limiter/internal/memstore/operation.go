package memstore

import (
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

func (c *openCounter) balance() float64 {
	if c.log != nil {
		return c.limit.Capacity - c.log.Total()
	}
	return c.limit.Balance(&c.state)
}

// getUnclampedUsage returns the usage, with the part that only an earlier, larger limit of the same window shows.
func (c *openCounter) getUnclampedUsage() float64 {
	usage := c.limit.Capacity - c.balance()
	if larger := &c.retained.Limit; c.retained.IsSet() && larger.Window == c.limit.Window && larger.Capacity > c.limit.Capacity {
		return max(usage, larger.Usage(&c.retained.State))
	}
	return usage
}

func (c *openCounter) timeUntilAvailable(cost float64, now algorithm.Micros) algorithm.Micros {
	cost = min(cost, c.limit.Capacity)
	if c.log != nil {
		return c.log.TimeUntilAvailable(&c.limit, cost, storeproto.MaxScannedEvents, now)
	}
	return c.limit.TimeUntilAvailable(c.state, cost)
}

// runOperation tests all operands, and then applies all or none.
func (s *Store) runOperation(operation *storeproto.Operation, counters []openCounter, isAbandoned bool, now algorithm.Micros) {
	operation.Granted = operation.Type != storeproto.Spend || !isAbandoned
	if operation.DedupTTL > 0 {
		key := ticketKey{operation.TicketID, operation.HashTag}
		if _, isSettled := s.settledTickets.get(key, now); isSettled {
			operation.Granted = false
		} else {
			s.settledTickets.set(key, true, now+operation.DedupTTL)
		}
	}
	for i := range operation.Operands {
		operand := &operation.Operands[i]
		operand.Result = storeproto.Result{}
		c := &counters[operand.CounterIndex]
		required := operand.Cost + operand.Reserve
		if operation.Type != storeproto.Spend || algorithm.Fits(required, c.balance()) {
			continue
		}
		operand.Insufficient = true
		operand.RetryAfter = c.timeUntilAvailable(required, now)
		if c.limit.Kind == algorithm.Concurrency {
			stat, _ := s.settlementStats.get(c.id, now)
			operand.MeanHoldTime = algorithm.Micros(stat.ValueAt(now))
		}
		if operand.Mode == storeproto.Enforced {
			operation.Granted = false
		}
	}
	for i := range operation.Operands {
		operand := &operation.Operands[i]
		c := &counters[operand.CounterIndex]
		if operation.Granted && operation.Type == storeproto.Reset {
			s.recordRelease(c, c.getUsage(), now)
			operand.Applied = -c.getUnclampedUsage()
		} else if operation.Granted {
			s.recordRelease(c, -operand.Cost, now)
		}
		switch {
		case !operation.Granted:
		case operation.Type == storeproto.Reset && c.log != nil:
			c.log.Clear()
		case operation.Type == storeproto.Reset:
			c.reset(now)
		case operand.Cost != 0 && (!operand.Insufficient || operand.Mode == storeproto.Forced):
			operand.Applied = s.applyOperand(c, operation, operand, now)
		}
		operand.Balance = c.balance()
		operand.TimeUntilFull = c.timeUntilAvailable(c.limit.Capacity, now)
	}
}

// applyOperand charges or refunds operand.Cost, and returns the value for Result.Applied.
func (s *Store) applyOperand(c *openCounter, operation *storeproto.Operation, operand *storeproto.Operand, now algorithm.Micros) float64 {
	delta := operand.Cost
	if operand.IsFailureRefund {
		total, _ := s.settlementStats.get(c.id, now)
		delta = -c.limit.CapRefund(&total, -delta, now)
		s.settlementStats.set(c.id, total, total.ExpiresAt)
	}
	switch {
	case delta == 0:
	case c.log == nil && operation.Type == storeproto.Spend:
		c.adjust(delta, now, false)
	case c.log == nil:
		c.adjust(delta, operation.ChargedAt, operand.Mode == storeproto.Unreported)
	case operation.Type == storeproto.Spend:
		c.log.Add(algorithm.Event{ID: operation.EventID, At: now, Cost: delta})
	case operation.EventID == 0:
		c.log.RefundNewest(-delta, now)
	case operand.IsSlotRelease:
		delta = c.log.Adjust(operation.EventID, delta, now)
		if delta != 0 {
			mean, _ := s.settlementStats.get(c.id, now)
			c.limit.RecordHoldTime(&mean, now-operation.ChargedAt, now)
			s.settlementStats.set(c.id, mean, mean.ExpiresAt)
		}
	default:
		c.log.Adjust(operation.EventID, delta, now)
	}
	return delta
}
