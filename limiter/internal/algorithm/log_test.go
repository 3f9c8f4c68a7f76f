package algorithm

import (
	"testing"

	"pgregory.net/rapid"
)

func TestLog_MatchesSumOfLastWindow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := Limit{Kind: SlidingLog, Amount: 20, Capacity: 20, Window: 100}
		var log Log
		var events []Event
		sumAt := func(now Micros) (sum float64) {
			for _, e := range events {
				if e.At+l.Window > now {
					sum += e.Cost
				}
			}
			return sum
		}
		for now := Micros(0); now < 500; now += Micros(rapid.IntRange(1, 30).Draw(t, "pause")) {
			log.Expire(l.Window, now)
			cost := float64(rapid.IntRange(1, 20).Draw(t, "cost"))
			wait := log.TimeUntilAvailable(&l, cost, 100, now)
			if log.Total() != sumAt(now) || sumAt(now+wait)+cost > l.Capacity || wait > 0 && sumAt(now+wait-1)+cost <= l.Capacity {
				t.Fatalf("at %d after %v: Total = %v, expected %v; wait for cost %v = %d, expected the shortest that fits",
					now, events, log.Total(), sumAt(now), cost, wait)
			}
			if wait == 0 {
				events = append(events, Event{uint64(len(events) + 1), now, cost})
				log.Add(events[len(events)-1])
			} else if rapid.Bool().Draw(t, "refund") {
				e := &events[rapid.IntRange(0, len(events)-1).Draw(t, "event")]
				log.Adjust(e.ID, -3, now)
				e.Cost = max(e.Cost-3, 0)
			}
		}
	})
}

func TestLog_RetainsAtMostMaxCapacity(t *testing.T) {
	long := Limit{Kind: SlidingLog, Amount: 5, Capacity: 5, Window: 1000}
	short := Limit{Kind: SlidingLog, Amount: 1, Capacity: 1, Window: 1}
	var log Log
	log.Advance(&long, 0)
	log.Add(Event{ID: 1, Cost: 1})
	for now := Micros(1); now < long.Window; now++ {
		log.Advance(&short, now)
		log.Add(Event{ID: uint64(now) + 1, At: now, Cost: 1})
	}
	if count := len(log.RetainedEvents()); count != 5 || log.Total() != 1 {
		t.Errorf("%d retained events and Total %v, expected 5 and 1", count, log.Total())
	}
	log.Advance(&short, long.Window)
	if !log.IsEmpty() {
		t.Errorf("retained events after the long window = %v, expected none", log.RetainedEvents())
	}
}
