package algorithm

// SettlementStat is the statistic that a counter keeps about its settlements: the mean hold time in microseconds
// for Concurrency, and the total of the failure refunds in the current refund window for every other kind. The
// zero value has expired.
type SettlementStat struct {
	Value     float64
	ExpiresAt Micros
}

// ValueAt returns s.Value, or 0 if s has expired at now.
func (s *SettlementStat) ValueAt(now Micros) float64 {
	if s.ExpiresAt <= now {
		return 0
	}
	return s.Value
}

// CapRefund returns the part of refund that is within l.Amount per window, and adds it to total. The refund window
// is the counter's own for a FixedWindow, and otherwise starts at the first refund.
func (l *Limit) CapRefund(total *SettlementStat, refund float64, now Micros) float64 {
	if total.ExpiresAt <= now {
		*total = SettlementStat{ExpiresAt: now + l.Window}
		if l.Kind == FixedWindow {
			total.ExpiresAt = now + l.TimeLeftInWindow(now)
		}
	}
	refund = min(refund, max(l.Amount-total.Value, 0))
	total.Value += refund
	return refund
}

// HoldTimeWeight is the weight of a new sample in the mean hold time. At 1/4, eight samples cover 90% of a step
// change, and one outlier moves the mean by a quarter of its distance.
const HoldTimeWeight = 0.25

// UpdateMeanHoldTime returns the exponential moving average after one more sample. A mean of 0 has no samples, and
// the result is never 0.
func UpdateMeanHoldTime(mean float64, holdTime Micros) float64 {
	sample := float64(max(holdTime, 1))
	if mean == 0 {
		return sample
	}
	return mean + (sample-mean)*HoldTimeWeight
}

// RecordHoldTime adds holdTime to mean, which then lasts for one more window.
func (l *Limit) RecordHoldTime(mean *SettlementStat, holdTime, now Micros) {
	mean.Value = UpdateMeanHoldTime(mean.ValueAt(now), holdTime)
	mean.ExpiresAt = now + l.Window
}

// EstimateSlotWait returns the expected time until the slot whose lease ends in leaseLeft is released: the mean
// hold time less the slot's age, at least one second and at most leaseLeft. If meanHoldTime is 0, it returns
// leaseLeft.
func (l *Limit) EstimateSlotWait(leaseLeft, meanHoldTime Micros) Micros {
	if meanHoldTime == 0 {
		return leaseLeft
	}
	age := l.Window - leaseLeft
	return min(max(meanHoldTime-age, Second), leaseLeft)
}
