package algorithm

import (
	"cmp"
	"math"
	"slices"
)

// anonymousEventID replaces the ID of a retained event once a newer event has the same ID.
const anonymousEventID = math.MaxUint64

// LogLimits is what a sliding log records of the limits that it has been under.
type LogLimits struct {
	// Window is the window in force, and MaxCapacity the highest capacity so far.
	Window      Micros
	MaxCapacity float64
	// RetainedWindow is a longer window that applied earlier, or 0. The log retains the events of that window until
	// RetainedUntil, when the last event that was admitted under it leaves it.
	RetainedWindow, RetainedUntil Micros
}

// Advance expires the events of a sliding log under limit. After a change to a shorter window it retains the expired
// events, and a longer window counts them again. The newest MaxCapacity of them are enough to exhaust any earlier limit,
// so it retains no more.
func (log *Log) Advance(limit *Limit, now Micros) {
	limits := &log.Limits
	if limit.Window < limits.Window && !log.IsEmpty() {
		limits.RetainedWindow = max(limits.RetainedWindow, limits.Window)
		limits.RetainedUntil = max(limits.RetainedUntil, min(log.getNewestTime(), now)+limits.Window)
	}
	limits.Window = limit.Window
	limits.MaxCapacity = max(limits.MaxCapacity, limit.Capacity)
	if limits.RetainedWindow > 0 {
		log.advanceRetained(now)
	}
	log.Expire(limit.Window, now)
}

// advanceRetained makes log.retained hold the expired events that log.Limits calls for.
func (log *Log) advanceRetained(now Micros) {
	limits := &log.Limits
	expiredCount := countExpired(log.retained, limits.Window, now)
	for _, event := range log.retained[expiredCount:] {
		log.total += event.Cost
	}
	log.events = slices.Insert(log.events, log.head, log.retained[expiredCount:]...)
	log.retained = log.retained[:expiredCount]
	if limits.RetainedUntil <= now || limits.RetainedWindow <= limits.Window {
		log.dropRetained()
		return
	}
	events := log.Events()
	log.retained = append(log.retained, events[:countExpired(events, limits.Window, now)]...)
	excessCount := len(log.retained) - int(min(limits.MaxCapacity, math.MaxInt32))
	log.retained = log.retained[max(countExpired(log.retained, limits.RetainedWindow, now), excessCount):]
}

// countExpired returns how many of events, which are in order of time, have an age of window or more at now.
func countExpired(events []Event, window, now Micros) int {
	count, _ := slices.BinarySearchFunc(events, now-window+1, func(event Event, at Micros) int { return cmp.Compare(event.At, at) })
	return count
}

func (log *Log) dropRetained() {
	log.retained = nil
	log.Limits.RetainedWindow = 0
	log.Limits.RetainedUntil = 0
}

// IsEmpty reports whether the log has no events, not even retained ones.
func (log *Log) IsEmpty() bool { return len(log.Events())+len(log.retained) == 0 }

// RetainedEvents returns the expired events that a longer window would count, oldest first. The slice aliases the log.
func (log *Log) RetainedEvents() []Event { return log.retained }

// getNewestTime needs a log that is not empty.
func (log *Log) getNewestTime() Micros {
	if events := log.Events(); len(events) > 0 {
		return events[len(events)-1].At
	}
	return log.retained[len(log.retained)-1].At
}

func (log *Log) findRetained(id uint64) (index int) {
	return slices.IndexFunc(log.retained, func(event Event) bool { return event.ID == id })
}

// anonymizeRetained frees id for a new event.
func (log *Log) anonymizeRetained(id uint64) {
	if index := log.findRetained(id); index >= 0 {
		log.retained[index].ID = anonymousEventID
	}
}
