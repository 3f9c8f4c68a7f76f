package memstore

import (
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// minRestored is the smallest difference that is restored. Less is rounding.
const minRestored = 0.01

// getUsage returns the usage that a reset releases.
func (c *openCounter) getUsage() float64 {
	if c.log != nil {
		return c.log.Total()
	}
	return c.state.Used + c.state.Debt + c.state.Previous
}

// restoreReplica raises c to replica, less the released usage, and returns the increase. It skips a counter that
// is between two limits, because the replica may have refilled at another rate.
func (s *Store) restoreReplica(c *openCounter, replica *storeproto.Replica, now algorithm.Micros) float64 {
	known, knownPrevious := replica.Used+replica.Debt, 0.0
	stored := c.state.Used + c.state.Debt
	switch limit := &c.limit; {
	case c.hasOtherLimit || c.retained.IsSet() || c.log != nil && c.log.Limits.RetainedWindow > 0:
		return 0
	case c.log != nil:
		stored = c.log.Total()
		if replica.At+limit.Window <= now+storeproto.ReplicaClockMargin {
			return 0
		}
	case limit.Kind == algorithm.Bucket:
		known -= limit.RefillIn(max(now-replica.At, 0) + storeproto.ReplicaClockMargin)
	case limit.CountBoundaries(min(replica.At, now)-storeproto.ReplicaClockMargin, max(replica.At, now)) > 0:
		return 0
	default:
		knownPrevious = replica.Previous
	}
	if known-stored < minRestored && knownPrevious-c.state.Previous < minRestored {
		return 0
	}
	released, _ := s.releasedUsage.get(c.id, now)
	missing := max(known-released-stored, 0)
	missingPrevious := max(knownPrevious-released-c.state.Previous, 0)
	c.state.Previous += missingPrevious
	if c.log == nil {
		missingUsed := min(missing, max(replica.Used-c.state.Used, 0))
		c.state.Used += missingUsed
		c.limit.Charge(&c.state, missing-missingUsed)
	} else if missing > 0 {
		c.restoreEvents(missing, min(replica.At, now))
	}
	return missing + missingPrevious
}

// restoreEvents adds cost to the event with ID 0, which stands for all the events that were lost.
func (c *openCounter) restoreEvents(cost float64, at algorithm.Micros) {
	for _, event := range c.log.Events() {
		if event.ID == 0 {
			cost += event.Cost
			at = event.At
		}
	}
	c.log.SetRemoteTotal(at, cost)
}

// recordRelease adds a refund or a reset to c's released usage. Call it before c changes: the sum must outlive
// every replica that doesn't include it.
func (s *Store) recordRelease(c *openCounter, amount float64, now algorithm.Micros) {
	if amount <= 0 || !c.isRestorable {
		return
	}
	released, _ := s.releasedUsage.get(c.id, now)
	ttl := c.timeUntilAvailable(c.limit.Capacity, now) + 2*c.limit.Window
	s.releasedUsage.set(c.id, released+amount, now+ttl)
}
