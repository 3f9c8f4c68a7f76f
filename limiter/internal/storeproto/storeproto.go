// Package storeproto defines the messages between a worker and the shared store. There is one request, the
// [Batch]. It carries reports of usage that the worker admitted locally, atomic operations, and the membership
// heartbeat. The store writes its reply into the fields that are marked as outputs.
package storeproto

import (
	"context"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
)

// Store holds the counters that a fleet shares.
type Store interface {
	// Exchange applies batch at most once, however often it is sent, and fills in its outputs.
	Exchange(ctx context.Context, batch *Batch) error
	// ShardOf returns the index of the server that holds hashTag. Shards fail independently.
	ShardOf(hashTag uint16) int
	// IsPartitioned reports whether all operands of an operation must have the same hash tag.
	IsPartitioned() bool
}

// MembershipHashTag is the hash tag of the member set, the inboxes and the low-balance hints.
const MembershipHashTag = 0

// Durations that the worker and the store agree on.
const (
	// SyncInterval is the maximum time between two reports of a busy counter. It costs the store 10 to 20
	// operations a second per busy counter and worker, and is a tenth of the shortest common window.
	SyncInterval = 100 * algorithm.Millisecond
	// DemandDecay is the time constant of a counter's exponentially decayed demand. Three sync intervals put
	// several reports of every worker in the average.
	DemandDecay = 3 * SyncInterval
	// TTLGrace extends the TTL of a fully refilled counter, so that a delayed report still finds it.
	TTLGrace = algorithm.Second
	// IdempotencyTTL is how long the store keeps the reply to a batch. A worker retries for half as long.
	IdempotencyTTL = 60 * algorithm.Second
	// MemberTTL is how long a worker counts as a member after its last heartbeat: three heartbeats at the
	// longest interval.
	MemberTTL = 6 * algorithm.Second
)

// Error bounds of consistency auto, as fractions of a counter's capacity.
const (
	// MaxUnreportedFraction bounds the usage that the whole fleet leaves unreported, and so the sustained error.
	MaxUnreportedFraction = 0.02
	// InitialBudgetFraction bounds what the whole fleet admits without recent state from the store, and so the
	// error in a burst.
	InitialBudgetFraction = 0.05
)

// Bounds of a counter's demand table.
const (
	// MaxDemandEntries keeps the table near 3 kB. A tenant that it omits has under 1% of the demand.
	MaxDemandEntries = 128
	// MinDemand is the count below which an entry is dropped: one request after three decay constants.
	MinDemand = 0.05
	// DemandTTLFactor is the table's TTL in decay constants, after which 0.25% of the demand is left.
	DemandTTLFactor = 6
)

// Bounds of the low-balance hints. The set expires IdempotencyTTL after the last heartbeat.
const (
	// MaxLowBalanceHints is the size of the set. A worker's first heartbeat reads all of it: 128 kB.
	MaxLowBalanceHints = 16384
	// MaxHintsPerHeartbeat bounds each later heartbeat to 2 kB in each direction.
	MaxHintsPerHeartbeat = 256
)

// MaxScannedEvents is how many event costs the store reads to compute the wait of a log. Each is one Redis command.
const MaxScannedEvents = 32

// Batch is one round trip.
type Batch struct {
	// Worker is random for each process. Worker, Shard and Sequence are the batch's idempotency key.
	Worker   uint64
	Shard    int
	Sequence uint64
	// Abandoned marks a retry whose checks have timed out. The store skips its Spend operations.
	Abandoned bool

	Counters   []Counter
	Operations []Operation
	Heartbeat  Heartbeat

	// IsSenderUnknown is an output of a batch with a heartbeat: the sender's idempotency record was missing.
	IsSenderUnknown bool
	// Now is an output: the store's time.
	Now algorithm.Micros
}

// Counter reports the usage of one counter, and returns its state after the whole batch.
type Counter struct {
	ID    hashtable.ID
	Limit algorithm.Limit
	// LimitChangedAt is when an edit introduced Limit, or 0 if that is unknown.
	LimitChangedAt algorithm.Micros
	// StaleLimit marks a Limit that comes from a ticket. A counter in use keeps its stored limit, unless this one
	// has a larger capacity.
	StaleLimit bool
	Report
	// Replica is ignored unless Limit [IsRestorable].
	Replica Replica
	// DemandTable is the worker's new demand on input and the fleet's demand on output. It is exchanged only if
	// DemandTableDecay, its time constant, is positive.
	DemandTable      []DemandEntry
	DemandTableDecay algorithm.Micros

	// State is an output. For a log, Used is the total and At the time of the oldest event.
	State algorithm.State
	// StateLimit is an output: the limit of State. It equals Limit unless StaleLimit is set.
	StateLimit algorithm.Limit
	// Retained is an output: the usage under an earlier limit, if any.
	Retained algorithm.Retained
	// Restored is an output: the usage that was restored from Replica.
	Restored float64
	// Demand is an output: the fleet's attempted cost, decayed with DemandDecay.
	Demand float64
	// Now is an output: the time of the server that holds the counter.
	Now algorithm.Micros
}

// Report is the cost that a worker attempted and admitted on a counter without an operation.
type Report struct {
	Attempted float64
	// Spent belongs to the window that contains At, and SpentPrevious to the window before.
	Spent, SpentPrevious float64
	At                   algorithm.Micros
	// Refilled is the part of Spent that has already refilled in the worker's replica of a bucket.
	Refilled float64
	// NoDebt marks usage that must not become debt, because it was admitted in an outage or under a larger limit.
	NoDebt bool
}

// DemandEntry is the demand of one tenant or class on a counter.
type DemandEntry struct {
	// ID is below 2^53, so that Lua holds it exactly.
	ID uint64
	// Weight is 0 for a class.
	Demand, Weight float64
}

// Operation changes one or more counters atomically. The operands of a Spend are on distinct counters.
type Operation struct {
	Type OpType
	// EventID identifies the request in logs. An Adjust with EventID 0 refunds the newest events.
	EventID uint64
	// ChargedAt is the time of the charge that an Adjust changes.
	ChargedAt algorithm.Micros
	// DedupTTL, if positive, is how long the store denies further operations with this TicketID and HashTag.
	DedupTTL algorithm.Micros
	TicketID uint64
	// HashTag selects the shard. On a partitioned store, every operand has this hash tag.
	HashTag  uint16
	Operands []Operand

	// Granted is an output: the operation was applied.
	Granted bool
}

// OpType is the type of an [Operation].
type OpType uint8

// The Redis script depends on the values.
const (
	// Spend charges every operand, or none if an Enforced one does not fit.
	Spend OpType = iota
	// Adjust adds each operand's Cost, which may be negative, to an earlier charge.
	Adjust
	// Reset clears the usage of each operand's counter.
	Reset
)

// Mode says how an [Operand] is applied.
type Mode uint8

// The Redis script depends on the values.
const (
	// Enforced denies a Spend if it does not fit.
	Enforced Mode = iota
	// Advisory never denies a Spend, and is charged only if it fits.
	Advisory
	// Forced never denies a Spend, and is always charged.
	Forced
	// Unreported adjusts a charge that its worker may not have reported yet.
	Unreported
)

// Operand is the part of an [Operation] that concerns one counter.
type Operand struct {
	// CounterIndex is an index into Batch.Counters.
	CounterIndex int
	Mode         Mode
	// A Spend needs a balance of Cost + Reserve, and charges Cost. A peek has only Reserve.
	Cost, Reserve float64
	// IsFailureRefund marks the refund for a 5xx status, which [algorithm.Limit.CapRefund] bounds.
	IsFailureRefund bool
	// IsSlotRelease marks the settlement of a concurrency slot, whose hold time the store records.
	IsSlotRelease bool

	Result
}

// Result is the output of an [Operand]. Balance and TimeUntilFull are those after the operation.
type Result struct {
	// Insufficient reports that the operand of a Spend did not fit. RetryAfter is then the time until it does.
	Insufficient              bool
	Balance                   float64
	RetryAfter, TimeUntilFull algorithm.Micros
	// Applied is the operand's Cost, less the part of a failure refund that exceeded the bound. It is 0 if the
	// operand was not applied, or if its slot was not held. For a Reset it is the negated usage, including what a
	// smaller limit has clamped.
	Applied float64
	// MeanHoldTime is set for an insufficient concurrency counter that has recent hold times.
	MeanHoldTime algorithm.Micros
}

// Heartbeat maintains the member set, and carries forwarded settlements and low-balance hints between workers.
type Heartbeat struct {
	Type   HeartbeatType
	Outbox []ForwardedSettlement
	// LowBalanceHints are the keys of counters that this worker found nearly empty.
	LowBalanceHints []uint64
	// HintsSince is the store's time at this worker's last heartbeat, or 0 to read all hints.
	HintsSince algorithm.Micros

	// WorkerCount, Inbox and ReceivedHints are outputs. The newest hint comes first.
	WorkerCount   int
	Inbox         []string
	ReceivedHints []uint64
}

// HeartbeatType is the type of a [Heartbeat].
type HeartbeatType uint8

// The Redis script depends on the values.
const (
	NoHeartbeat HeartbeatType = iota
	Alive
	Leaving
)

// ForwardedSettlement is a message to one worker. It is dropped unless that worker sends a heartbeat within MemberTTL.
type ForwardedSettlement struct {
	Worker  uint64
	Payload string
}
