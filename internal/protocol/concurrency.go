package protocol

// MaxConcurrencyReadings bounds the rules in one status report, and those with metrics of their own.
const MaxConcurrencyReadings = 200

// ConcurrencyReading is one second of a rule that adapts, shares slots or queues.
type ConcurrencyReading struct {
	Rule string `json:"rule"`
	// Limit is the whole region's. Every other number is a sum over the workers that the reading covers.
	Limit    int64 `json:"limit,omitempty"`
	InFlight int64 `json:"in_flight,omitempty"`
	Waiting  int64 `json:"waiting,omitempty"`
	// Succeeded requests took LatencySeconds in all, and Dequeued ones waited WaitSeconds.
	Succeeded      int64   `json:"succeeded,omitempty"`
	LatencySeconds float64 `json:"latency_seconds,omitempty"`
	Dequeued       int64   `json:"dequeued,omitempty"`
	WaitSeconds    float64 `json:"wait_seconds,omitempty"`
}

// AddCounts adds every number of other but its Limit.
func (r *ConcurrencyReading) AddCounts(other *ConcurrencyReading) {
	r.InFlight += other.InFlight
	r.Waiting += other.Waiting
	r.Succeeded += other.Succeeded
	r.LatencySeconds += other.LatencySeconds
	r.Dequeued += other.Dequeued
	r.WaitSeconds += other.WaitSeconds
}

// IsIdle reports whether no request was in flight, queued or finished.
func (r *ConcurrencyReading) IsIdle() bool { return r.InFlight+r.Waiting+r.Succeeded+r.Dequeued == 0 }
