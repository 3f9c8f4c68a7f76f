package sim

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/memstore"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
	"github.com/weir-limiter/weir/rule"
)

var (
	full = flag.Bool("full", false, "run every fleet size and traffic shape")
	seed = flag.Uint64("seed", 1, "seed of the traffic, the jitter and the faults")
)

const baseLatency = 250 * time.Microsecond

// fakeStore is the store as workers see it: the script's reference implementation, a round trip away, with faults.
type fakeStore struct {
	mu     sync.Mutex
	memory memstore.Store
	random *rand.Rand
	// replyLossRate is the part of the batches that are applied but never answered.
	replyLossRate    float64
	isDown           bool
	skew, replyDelay time.Duration
	// roundTrip is added to each batch, half in each direction, with up to 25% of jitter either way.
	roundTrip time.Duration
	// corruptBatch breaks a batch on purpose.
	corruptBatch func(*storeproto.Batch)
	deadWorkers  map[uint64]bool
}

func (n *fakeStore) ShardOf(uint16) int  { return 0 }
func (n *fakeStore) IsPartitioned() bool { return false }

func (n *fakeStore) Exchange(ctx context.Context, b *storeproto.Batch) error {
	time.Sleep(baseLatency + n.sampleDelay())
	n.mu.Lock()
	err, isLost := error(nil), n.isDown || n.deadWorkers[b.Worker]
	if !isLost {
		if n.corruptBatch != nil {
			n.corruptBatch(b)
		}
		err = n.memory.Apply(b, algorithm.Micros(time.Now().Add(n.skew).UnixMicro()))
		isLost = n.replyLossRate > 0 && n.random.Float64() < n.replyLossRate
	}
	back := baseLatency + n.replyDelay
	n.mu.Unlock()
	if isLost {
		<-ctx.Done()
		return errors.New("no reply")
	}
	time.Sleep(back + n.sampleDelay())
	return err
}

func (n *fakeStore) sampleDelay() time.Duration {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.roundTrip == 0 {
		return 0
	}
	return time.Duration(float64(n.roundTrip/2) * (0.75 + n.random.Float64()/2))
}

func (n *fakeStore) change(edit func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit()
}

// simulation is a fleet under some rules.
type simulation struct {
	t         *testing.T
	fakeStore *fakeStore
	random    *rand.Rand
	rules     []rule.Rule
	config    limiter.Config
	// hasSkewedClocks gives each worker a wall clock that is up to an hour off.
	hasSkewedClocks bool
	// callerTimeout, when not zero, is the deadline of every check.
	callerTimeout time.Duration
	workers       []*limiter.Limiter
	killedWorkers []*limiter.Limiter
	seeds         []uint64
	checks        sync.WaitGroup
}

// simulate runs scenario on virtual time. It starts on a whole minute.
func simulate(t *testing.T, rules []rule.Rule, scenario func(*simulation)) {
	if testing.Short() {
		t.Skip("simulations take over a minute in all")
	}
	synctest.Test(t, func(t *testing.T) {
		sim := &simulation{t: t, rules: rules, random: rand.New(rand.NewPCG(*seed, 1))}
		sim.fakeStore = &fakeStore{random: rand.New(rand.NewPCG(*seed, 2)), deadWorkers: map[uint64]bool{}}
		sim.config = limiter.Config{Store: sim.fakeStore, Secret: rule.SecretFrom("simulation"), MaxKeys: 2000, Logger: slog.New(slog.DiscardHandler)}
		defer func() {
			sim.checks.Wait()
			var closing sync.WaitGroup
			for _, l := range append(sim.workers, sim.killedWorkers...) {
				closing.Go(func() { _ = l.Close(context.Background()) })
			}
			closing.Wait()
		}()
		scenario(sim)
	})
}

// startFleet brings up a fleet, and waits for a whole minute to begin, by when it knows its size.
func (sim *simulation) startFleet(workers int) {
	time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(57 * time.Second)))
	sim.workers, sim.seeds = make([]*limiter.Limiter, workers), make([]uint64, workers)
	for i := range workers {
		sim.startWorker(i)
		time.Sleep(time.Duration(sim.random.Int64N(int64(100*time.Millisecond)/int64(workers)) + 1))
	}
	time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(time.Minute)))
}

func (sim *simulation) startWorker(i int) {
	config := sim.config
	config.Seed = sim.random.Uint64()
	if sim.hasSkewedClocks {
		skew := time.Duration(sim.random.Int64N(int64(2*time.Hour))) - time.Hour
		config.WallClock = func() time.Time { return time.Now().Add(skew) }
	}
	sim.workers[i], sim.seeds[i] = limiter.New(config), config.Seed
	if err := sim.workers[i].SetRules(sim.rules...); err != nil {
		sim.t.Fatal(err)
	}
}

func (sim *simulation) check(l *limiter.Limiter, request limiter.Request) (limiter.Decision, error) {
	if sim.callerTimeout == 0 {
		return l.Check(context.Background(), request)
	}
	ctx, cancel := context.WithTimeout(context.Background(), sim.callerTimeout)
	defer cancel()
	return l.Check(ctx, request)
}

// killWorker replaces a worker without letting it report.
func (sim *simulation) killWorker(i int) {
	sim.fakeStore.change(func() { sim.fakeStore.deadWorkers[sim.seeds[i]] = true })
	sim.killedWorkers = append(sim.killedWorkers, sim.workers[i])
	sim.startWorker(i)
}

// sumStoreCounts sums the fleet's counts of waits and of counters sent to the store.
func (sim *simulation) sumStoreCounts() (waits, storeKeys float64) {
	for _, l := range sim.workers {
		status := l.Status()
		waits, storeKeys = waits+float64(status.Waits), storeKeys+float64(status.StoreKeys)
	}
	return waits, storeKeys
}

// trafficShape picks the worker for a request that comes some time into the run.
type trafficShape struct {
	name       string
	pickWorker func(sim *simulation, elapsed time.Duration) int
}

var (
	even        = trafficShape{"even", func(sim *simulation, _ time.Duration) int { return sim.random.IntN(len(sim.workers)) }}
	mostlyOnOne = trafficShape{"90% on one", func(sim *simulation, _ time.Duration) int {
		if sim.random.Float64() < 0.9 {
			return 0
		}
		return 1 + sim.random.IntN(len(sim.workers)-1)
	}}
	// fastMoving moves all the traffic to another worker every 170 ms, just before the workers' state of it goes stale.
	fastMoving = trafficShape{"hopping", func(sim *simulation, elapsed time.Duration) int {
		return int(elapsed/(170*time.Millisecond)) % len(sim.workers)
	}}
	// slowMoving stays until the other workers' state is stale.
	slowMoving = trafficShape{"wandering", func(sim *simulation, elapsed time.Duration) int {
		return int(elapsed/(700*time.Millisecond)) % len(sim.workers)
	}}
	trafficShapes = []trafficShape{even, mostlyOnOne, fastMoving, slowMoving}
)

// sendOpenLoop sends Poisson traffic, open loop, and waits for the last verdict. next is called at each arrival.
func (sim *simulation) sendOpenLoop(perSecond float64, duration time.Duration, next func(elapsed time.Duration) (worker int, request limiter.Request, onDecision func(limiter.Decision))) {
	began := time.Now()
	var mu sync.Mutex
	for elapsed := time.Duration(0); ; {
		elapsed += time.Duration(sim.random.ExpFloat64()/perSecond*1e9) + 1
		if elapsed >= duration {
			break
		}
		time.Sleep(elapsed - time.Since(began))
		worker, request, onDecision := next(elapsed)
		l := sim.workers[worker]
		sim.checks.Go(func() {
			decision, err := sim.check(l, request)
			if err != nil {
				sim.t.Error(err)
			}
			mu.Lock()
			defer mu.Unlock()
			onDecision(decision)
		})
	}
	time.Sleep(duration - time.Since(began))
	sim.checks.Wait()
}
