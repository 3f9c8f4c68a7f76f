package adaptive

import "math"

// ClassCount is the number of endpoint classes. Two given endpoints share one with a probability of 3%.
const ClassCount = 32

// Class is the successful responses of one endpoint class. Latency is their sum, in seconds.
type Class struct{ Count, Latency float64 }

// Window is what a fleet observed in some period. Every field is a sum, and times are in seconds.
type Window struct {
	Classes [ClassCount]Class
	// SquaredLatency is the sum of the squares of the latencies in Classes.
	SquaredLatency float64
	// Completed counts all responses, and Overloaded those that signal overload.
	Completed, Overloaded float64
	// Refused counts the requests that the limit refused or queued.
	Refused float64
	// SlotTime is the integral of the number of requests in flight.
	SlotTime float64
}

// FieldCount is the number of sums in a Window.
const FieldCount = 5 + 2*ClassCount

// ListFields returns the sums of w. Their order is part of the format in the store.
func (w *Window) ListFields() [FieldCount]*float64 {
	fields := [FieldCount]*float64{&w.SquaredLatency, &w.Completed, &w.Overloaded, &w.Refused, &w.SlotTime}
	classFields := fields[FieldCount-2*ClassCount:]
	for i := range w.Classes {
		classFields[2*i] = &w.Classes[i].Count
		classFields[2*i+1] = &w.Classes[i].Latency
	}
	return fields
}

// RecordSuccess adds a latency to class. The caller counts it in Completed.
func (w *Window) RecordSuccess(class int, latency float64) {
	w.Classes[class].Count++
	w.Classes[class].Latency += latency
	w.SquaredLatency += latency * latency
}

func (w *Window) add(other *Window) {
	addends := other.ListFields()
	for i, field := range w.ListFields() {
		*field += *addends[i]
	}
}

func (w *Window) sumClasses() (total Class) {
	for _, class := range w.Classes {
		total.Count += class.Count
		total.Latency += class.Latency
	}
	return total
}

// computeRelativeError returns the standard error of the total latency, as a fraction of it. It uses the variance
// within classes, because the inflation doesn't depend on the differences between them.
func (w *Window) computeRelativeError() float64 {
	squaredDeviations := w.SquaredLatency
	for _, class := range w.Classes {
		if class.Count > 0 {
			squaredDeviations -= class.Latency * class.Latency / class.Count
		}
	}
	if squaredDeviations <= 0 {
		return 0
	}
	return math.Sqrt(squaredDeviations) / w.sumClasses().Latency
}

const (
	// minBaselineSamples is the count below which a class keeps learning under any load. Its error is then about 20%,
	// which averages out over the classes.
	minBaselineSamples = 25
	// maxBaselineSamples bounds the memory of a baseline, so that it follows a drift. Its error is then about 2%.
	maxBaselineSamples = 2500
)

// baselines has, for each class, samples of the latency without queueing.
type baselines [ClassCount]Class

// computeInflation returns the latency of w over its baseline. It is 1 if no class of w has a baseline.
func (b *baselines) computeInflation(w *Window) float64 {
	var actual, expected float64
	for i, class := range w.Classes {
		if b[i].Latency > 0 {
			actual += class.Latency
			expected += class.Count * b[i].Latency / b[i].Count
		}
	}
	if actual == 0 || expected == 0 {
		return 1
	}
	return actual / expected
}

// learn adds the latencies of w, divided by inflation, to the classes that have fewer than maxCount samples.
func (b *baselines) learn(w *Window, inflation, maxCount float64) {
	for i, class := range w.Classes {
		baseline := &b[i]
		if class.Count == 0 || baseline.Count >= maxCount {
			continue
		}
		retained := min(1, maxBaselineSamples/(baseline.Count+class.Count))
		baseline.Count = (baseline.Count + class.Count) * retained
		baseline.Latency = (baseline.Latency + class.Latency/inflation) * retained
	}
}
