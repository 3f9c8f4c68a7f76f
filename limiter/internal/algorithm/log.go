package algorithm

import (
	"math"
	"slices"
)

// Event is one admitted request of a sliding log, or one held concurrency slot.
type Event struct {
	ID   uint64
	At   Micros
	Cost float64
}

// Log holds the events of the last window, oldest first. The zero value is empty.
type Log struct {
	// events[:head] have expired. Add reuses their memory.
	events []Event
	head   int
	total  float64

	// Limits and retained are maintained by Advance. A log that only calls Expire retains nothing.
	Limits   LogLimits
	retained []Event
}

// Events returns the unexpired events. The slice aliases the log.
func (log *Log) Events() []Event { return log.events[log.head:] }

// Total returns the sum of the costs of the unexpired events.
func (log *Log) Total() float64 { return log.total }

// Clear removes all events.
func (log *Log) Clear() {
	log.clearUnexpired()
	log.dropRetained()
}

func (log *Log) clearUnexpired() {
	log.events = log.events[:0]
	log.head = 0
	log.total = 0
}

// Expire removes the events whose age at now is window or more.
func (log *Log) Expire(window, now Micros) {
	for log.head < len(log.events) && log.events[log.head].At+window <= now {
		log.total -= log.events[log.head].Cost
		log.head++
	}
	if log.head == len(log.events) {
		log.clearUnexpired()
	}
}

// Add appends event. To keep the order, its time is raised to that of the newest event.
func (log *Log) Add(event Event) {
	if count := len(log.events); count > 0 {
		event.At = max(event.At, log.events[count-1].At)
		// Compacting only when half has expired keeps Add amortized O(1).
		if count == cap(log.events) && log.head >= count/2 {
			log.compact()
		}
	}
	log.events = append(log.events, event)
	log.total += event.Cost
}

func (log *Log) compact() {
	log.events = append(log.events[:0], log.Events()...)
	log.head = 0
}

// SetRemoteTotal replaces the event with ID 0, which in a replica represents all the events in the store.
func (log *Log) SetRemoteTotal(oldestAt Micros, total float64) {
	log.anonymizeRetained(0)
	log.compact()
	log.events = slices.DeleteFunc(log.events, func(event Event) bool { return event.ID == 0 })
	log.total = total
	index := 0
	for _, event := range log.events {
		log.total += event.Cost
		if event.At < oldestAt { // in Redis too, ID 0 is the first of the events of one time
			index++
		}
	}
	if total > 0 {
		log.events = slices.Insert(log.events, index, Event{At: oldestAt, Cost: total})
	}
}

// Adjust adds delta to the cost of the event with the given id, and returns the change of that cost. An event whose
// cost reaches 0 is removed. A positive delta for an expired event becomes a new event at now.
func (log *Log) Adjust(id uint64, delta float64, now Micros) (applied float64) {
	for i := len(log.events) - 1; i >= log.head; i-- {
		if log.events[i].ID == id {
			applied = adjustEvent(&log.events, i, delta)
			log.total += applied
			return applied
		}
	}
	if delta > 0 {
		log.anonymizeRetained(id)
		log.Add(Event{ID: id, At: now, Cost: delta})
		return delta
	}
	if index := log.findRetained(id); index >= 0 {
		return adjustEvent(&log.retained, index, delta)
	}
	return 0
}

// adjustEvent adds delta to the cost of the event at index, removes it at a cost of 0, and returns the change.
func adjustEvent(events *[]Event, index int, delta float64) (applied float64) {
	event := &(*events)[index]
	applied = max(delta, -event.Cost)
	event.Cost += applied
	if event.Cost == 0 {
		*events = slices.Delete(*events, index, index+1)
	}
	return applied
}

// RefundNewest subtracts amount from the events, newest first.
func (log *Log) RefundNewest(amount float64, now Micros) {
	for amount > 0 && len(log.events) > log.head {
		newest := log.events[len(log.events)-1]
		amount += log.Adjust(newest.ID, -amount, now)
	}
	for amount > 0 && len(log.retained) > 0 {
		amount += adjustEvent(&log.retained, len(log.retained)-1, -amount)
	}
}

// TimeUntilAvailable returns the time until cost fits under limit, if nothing more is charged. It reads the costs
// of the oldest maxScanned events and assumes 1 for the others, so the result is an upper bound.
func (log *Log) TimeUntilAvailable(limit *Limit, cost float64, maxScanned int, now Micros) Micros {
	balance := limit.Capacity - log.total
	if Fits(cost, balance) {
		return 0
	}
	if cost >= limit.Capacity {
		return log.TimeUntilEmpty(limit.Window, now)
	}
	events := log.Events()
	scanned := events[:min(maxScanned, len(events))]
	for _, event := range scanned {
		balance += event.Cost
		if Fits(cost, balance) {
			return event.At + limit.Window - now
		}
	}
	if count := float64(len(scanned)) + math.Ceil(cost-balance-tolerance); count <= float64(len(events)) {
		return events[int(count)-1].At + limit.Window - now
	}
	return log.TimeUntilEmpty(limit.Window, now)
}

// TimeUntilEmpty returns the time until the newest event expires.
func (log *Log) TimeUntilEmpty(window, now Micros) Micros {
	if len(log.events) == log.head {
		return 0
	}
	return log.events[len(log.events)-1].At + window - now
}
