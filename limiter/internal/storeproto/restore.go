package storeproto

import (
	"context"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
)

// The store can lose data: it restarts empty, is flushed, evicts a key, or fails over to a replica that
// lags. A worker's replica of a counter is a lower bound on the real usage, less what refunds and resets
// have released since the replica was read. So each report carries the replica, the store keeps the sum of
// what it has released, and it raises a counter that is below the replica minus that sum.

// MinRestorableRefill is the shortest refill time of a counter that is restored. Losing a faster one costs
// less than a minute's allowance.
const MinRestorableRefill = 60 * algorithm.Second

// ReplicaClockMargin is the error assumed for the time of a replica: the worker's estimate of the store's
// clock, and the trip. The store ages a replica by that much more, so it never restores what has refilled.
const ReplicaClockMargin = 5 * SyncInterval

// IsRestorable reports whether counters under limit are restored from replicas.
func IsRestorable(limit *algorithm.Limit) bool {
	return limit.Kind != algorithm.Concurrency && limit.TimeToRefill(limit.Capacity) >= MinRestorableRefill
}

// Replica is the usage that a worker knows of, including the report that it is sent with.
type Replica struct {
	// Previous is the count of a sliding window's previous window.
	Used, Debt, Previous float64
	// At is the store's time of the replica. For a log, it is the time of the oldest event.
	At algorithm.Micros
}

// Inspector is a [Store] that can report on its servers.
type Inspector interface {
	Inspect(ctx context.Context) (Inspection, error)
}

// Inspection is the state of a store's servers.
type Inspection struct {
	// LossFingerprint changes whenever a server restarts, is replaced or evicts a key.
	LossFingerprint string
	// Warning describes a setting that can lose counters.
	Warning string
}
