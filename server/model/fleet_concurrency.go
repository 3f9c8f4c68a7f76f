package model

import "time"

// RuleConcurrency is one second of a rule that adapts, shares slots or queues, across the fleet.
type RuleConcurrency struct {
	Rule string `json:"rule"`
	// Limit, InFlight and LatencySeconds are 0 for a rule that only queues. Limit is the sum of the regions' limits.
	Limit    int64 `json:"limit"`
	InFlight int64 `json:"in_flight"`
	// LatencySeconds is the mean of the successful requests, from the check to the settlement.
	LatencySeconds float64 `json:"latency_seconds"`
	Waiting        int64   `json:"waiting"`
	// QueueWaitSeconds is the mean of the requests that left a queue.
	QueueWaitSeconds float64 `json:"queue_wait_seconds"`
}

// ConcurrencySeries has a point for each second from Start. The point of an idle second is zero.
type ConcurrencySeries struct {
	Start  time.Time
	Points []RuleConcurrency
}
