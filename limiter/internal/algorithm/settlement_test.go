package algorithm

import "testing"

func TestCapRefund_OneLimitPerWindow(t *testing.T) {
	for kind, windowEnd := range map[Kind]Micros{Bucket: 17 * Second, FixedWindow: 10 * Second} {
		limit := newLimit(kind, 5, 10*Second)
		var total SettlementStat
		for _, step := range []struct {
			at               Micros
			refund, expected float64
		}{{7 * Second, 3, 3}, {8 * Second, 3, 2}, {windowEnd - 1, 1, 0}, {windowEnd, 9, 5}} {
			if actual := limit.CapRefund(&total, step.refund, step.at); actual != step.expected {
				t.Errorf("kind %d: CapRefund(%v) at %d = %v, expected %v", kind, step.refund, step.at, actual, step.expected)
			}
		}
	}
}

func TestRecordHoldTime_AveragesThenExpires(t *testing.T) {
	limit := newLimit(Concurrency, 2, 60*Second)
	var mean SettlementStat
	for _, step := range []struct{ at, holdTime, expected Micros }{
		{0, 4 * Second, 4 * Second},
		{Second, 8 * Second, 5 * Second},
		{61 * Second, Second, Second},
	} {
		limit.RecordHoldTime(&mean, step.holdTime, step.at)
		if actual := Micros(mean.ValueAt(step.at)); actual != step.expected {
			t.Errorf("mean at %d = %d, expected %d", step.at, actual, step.expected)
		}
	}
}

func TestEstimateSlotWait_ByAge(t *testing.T) {
	limit := newLimit(Concurrency, 2, 300*Second)
	for _, test := range []struct{ leaseLeft, meanHoldTime, expected Micros }{
		{300 * Second, 0, 300 * Second},
		{297 * Second, 10 * Second, 7 * Second},
		{200 * Second, 10 * Second, Second},
		{20 * Second, 900 * Second, 20 * Second},
	} {
		if actual := limit.EstimateSlotWait(test.leaseLeft, test.meanHoldTime); actual != test.expected {
			t.Errorf("EstimateSlotWait(%d, %d) = %d, expected %d", test.leaseLeft, test.meanHoldTime, actual, test.expected)
		}
	}
}
