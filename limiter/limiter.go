package limiter

import (
	"cmp"
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/internal/periodic"
	"github.com/weir-limiter/weir/internal/timeslice"
	"github.com/weir-limiter/weir/limiter/directory"
	"github.com/weir-limiter/weir/limiter/internal/bans"
	"github.com/weir-limiter/weir/limiter/internal/clock"
	"github.com/weir-limiter/weir/limiter/internal/counters"
	"github.com/weir-limiter/weir/limiter/internal/queue"
	"github.com/weir-limiter/weir/limiter/internal/ruleset"
	"github.com/weir-limiter/weir/limiter/internal/slots"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
	"github.com/weir-limiter/weir/limiter/internal/storesync"
	"github.com/weir-limiter/weir/limiter/internal/ticket"
	"github.com/weir-limiter/weir/rule"
)

// Store holds the counters that a fleet shares. Package redisstore provides one.
type Store = storeproto.Store

// DefaultMaxKeys is the default of [Config.MaxKeys].
const DefaultMaxKeys = 16_000_000

// sweepSteps is the number of seconds over which a sweep of all counters is spread.
const sweepSteps = 10

// Config sets up a limiter. The zero value counts in process.
type Config struct {
	Store    Store
	Observer Observer
	// Secret is for [Limiter.SetRules]. It must be the same wherever counters are shared, saved or
	// loaded, and is required with a Store. Otherwise it is random by default.
	Secret rule.Secret
	// Region selects this worker's part of the rules that give regions fixed shares.
	Region string
	// Namespace is the namespace of the requests that name none.
	Namespace string
	// MaxKeys bounds the counters held in memory, at up to 48 bytes each.
	MaxKeys int
	// Reach is how many workers a load balancer routes one value of the attribute ReachBy to, which is "key" by
	// default. Zero means all. It affects only the rules that count by that attribute.
	Reach   int
	ReachBy string
	// StrictTimeout is how long a check waits for the store when the verdict must be exact, or when no answer means
	// a refusal. StoreTimeout is how long any other check waits. Zero follows the measured round trip.
	StoreTimeout, StrictTimeout time.Duration
	Logger                      *slog.Logger
	// DefaultResponse is for the refusals of rules without a response. It must come from [rule.Response.Normalize].
	DefaultResponse *rule.Response
	// WallClock replaces time.Now for the date. Durations always come from the monotonic clock.
	WallClock func() time.Time
	// VirtualClock replaces both clocks, for tests of rules without a Store. It must be safe for concurrent use, and
	// never step back.
	// Queues are ignored under it.
	VirtualClock func() time.Time
	// Seed, when not zero, fixes the worker's ID and its jitter, for simulations.
	Seed uint64
}

// Limiter decides requests. It is safe for concurrent use.
type Limiter struct {
	namespace string
	config    Config
	clock     *clock.Clock
	rules     atomic.Pointer[ruleset.Set]
	directory atomic.Pointer[directory.Directory]
	compiler  ruleset.Compiler
	counters  *counters.Table
	// store is nil without Config.Store.
	store          *storesync.Client
	settledTickets ticket.SettledSet
	pools          *slots.Set
	bans           *bans.Table
	// banReplicator is nil without Config.Store.
	banReplicator *bans.Replicator
	// workerID is random for each process, or without a store restored with the counters.
	workerID    atomic.Uint64
	degradation degradation
	queues      queue.Set
	queueStats  queue.StatsByRule

	evaluations sync.Pool
	lastStripe  atomic.Uint32

	// applyMu serializes changes of the rules.
	applyMu sync.Mutex
	// deletionCounts has, by ID, how often SetRules has dropped a rule. It is the rule's generation.
	deletionCounts map[string]int64

	stopMaintenance context.CancelFunc
	maintenance     sync.WaitGroup
}

// New starts a limiter that has no rules yet, and so allows everything. Close it when done.
func New(config Config) *Limiter {
	config.MaxKeys = cmp.Or(max(config.MaxKeys, 0), DefaultMaxKeys)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	config.Seed = cmp.Or(config.Seed, rand.Uint64())
	if config.Store == nil && config.Secret == (rule.Secret{}) {
		config.Secret = rule.NewSecret()
	}
	l := &Limiter{config: config, clock: clock.New(config.WallClock), deletionCounts: map[string]int64{}}
	if config.VirtualClock != nil {
		l.clock = clock.NewVirtual(config.VirtualClock)
	}
	l.namespace = config.Namespace
	l.compiler = ruleset.Compiler{Specs: new(ruleset.SpecRegistry), HasStore: config.Store != nil, Region: config.Region}
	l.compiler.IgnoresQueues = config.VirtualClock != nil
	if config.Reach > 0 {
		l.compiler.AffinityAttribute = cmp.Or(config.ReachBy, rule.AttrKey)
	}
	l.counters = counters.NewTable(counters.Config{Clock: l.clock, Specs: l.compiler.Specs, MaxKeys: config.MaxKeys, AffinityReach: config.Reach})
	l.pools = l.newPools()
	l.bans = bans.NewTable(l.counters.Remove) // an exhausted replica would start the next ban
	l.workerID.Store(config.Seed)
	l.rules.Store(ruleset.NewEmptySet())
	l.evaluations.New = func() any { return l.newEvaluation() }
	if config.Store != nil {
		l.store = storesync.NewClient(storesync.Config{
			Store: config.Store, Table: l.counters, Clock: l.clock, Logger: config.Logger, WorkerID: config.Seed,
			StoreTimeout: config.StoreTimeout, StrictTimeout: config.StrictTimeout, OnSettlement: l.settleForwarded,
		})
		l.store.Start()
	}
	ctx, cancel := context.WithCancel(context.Background())
	l.stopMaintenance = cancel
	l.maintenance.Go(func() { l.runMaintenance(ctx) })
	l.startBanReplication(ctx)
	return l
}

// Close reports the usage that the store hasn't seen, leaves the fleet and stops the background work.
// It leaves the store open. Later checks are decided by their rules' failure modes.
func (l *Limiter) Close(ctx context.Context) error {
	l.DrainQueues()
	l.stopMaintenance()
	l.maintenance.Wait()
	if l.store == nil {
		return nil
	}
	err := l.store.Close(ctx)
	if l.banReplicator != nil {
		l.banReplicator.Replicate(ctx)
	}
	return err
}

func (l *Limiter) runMaintenance(ctx context.Context) {
	step := 0
	periodic.Run(ctx, time.Second, func() {
		if l.store == nil {
			l.clock.AlignToWall()
		}
		l.logDegradation()
		l.counters.MaintainSyncStates()
		l.sweepPools()
		l.sweepCounters(ctx, step)
		if step == 0 && l.compiler.Specs.IsNearlyFull() {
			l.freeUnusedSpecs()
		}
		step = (step + 1) % sweepSteps
	})
}

// sweepCounters sweeps one step's shards. After an outage it sweeps all at once, to report the backlog.
func (l *Limiter) sweepCounters(ctx context.Context, step int) {
	hasRecovered := l.store != nil && l.store.TakeRecovery()
	slice := timeslice.Start()
	for i := 0; i < l.counters.GetShardCount() && ctx.Err() == nil; i++ {
		if hasRecovered {
			l.counters.Sweep(i)
		} else if i%sweepSteps == step {
			slice.Yield()
			l.counters.Sweep(i)
		}
	}
}

func (l *Limiter) freeUnusedSpecs() {
	l.applyMu.Lock()
	defer l.applyMu.Unlock()
	l.compiler.Specs.FreeUnused(l.rules.Load(), l.counters.CollectSpecIndexes())
}
