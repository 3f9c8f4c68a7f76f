package limiter_test

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
	"github.com/weir-limiter/weir/rule"
)

func TestClock_WallStepKeepsRefill(t *testing.T) {
	for _, algorithm := range rateAlgorithms {
		for _, step := range []time.Duration{time.Hour, -time.Hour} {
			inProcess.run(t, limiter.Config{}, func(f *fixture) {
				f.setRules(newKeyRule(algorithm, 1, "1m"))
				f.expectAllowed(alice)
				wait := f.check(alice).RetryAfter
				f.wallShift.Add(int64(step))
				time.Sleep(wait - time.Second)
				f.expectRefused(alice, limiter.OverLimit, 1)
				time.Sleep(time.Second)
				f.expectAllowed(alice)
			})
		}
	}
}

func TestClock_StoreStepsBack(t *testing.T) {
	for _, algorithm := range rateAlgorithms {
		strict.run(t, limiter.Config{}, func(f *fixture) {
			f.setRules(newKeyRule(algorithm, 1, "1m"))
			f.expectAllowed(alice)
			f.wallShift.Add(-int64(time.Hour))
			d := f.check(alice)
			if d.Allowed || d.RetryAfter > 2*time.Minute {
				f.Fatalf("%s: decision = %+v, expected a refusal of at most 2m", algorithm, d)
			}
			time.Sleep(d.RetryAfter)
			f.expectAllowed(alice)
		})
	}
}

// twoShardStore keeps the membership on one server and every counter on another.
type twoShardStore struct{ shards [2]*fakeStore }

func (s *twoShardStore) ShardOf(tag uint16) int { return int(min(tag, 1)) }
func (s *twoShardStore) IsPartitioned() bool    { return true }
func (s *twoShardStore) Exchange(ctx context.Context, b *storeproto.Batch) error {
	return s.shards[b.Shard].Exchange(ctx, b)
}

func TestClock_SkewBetweenShards(t *testing.T) {
	for _, algorithm := range []rule.Algorithm{rule.TokenBucket, rule.FixedWindow, rule.SlidingWindow} {
		for _, skew := range []time.Duration{0, 200 * time.Millisecond, -200 * time.Millisecond, 3 * time.Second, -3 * time.Second} {
			for _, rate := range []int{800, 3000} {
				synctest.Test(t, func(t *testing.T) {
					store := &twoShardStore{[2]*fakeStore{{now: time.Now}, {now: func() time.Time { return time.Now().Add(skew) }}}}
					f := &fixture{T: t, consistency: rule.Auto}
					for range 3 {
						l := limiter.New(limiter.Config{Store: store, Secret: secret, MaxKeys: 4096, Logger: slog.New(slog.DiscardHandler)})
						defer func() { _ = l.Close(background) }()
						f.workers = append(f.workers, l)
					}
					f.setRules(newKeyRule(algorithm, 1000, "1s"))
					time.Sleep(5 * time.Second)
					admitted := 0
					for range 10 * rate {
						admitted += f.countAdmitted(1, alice)
						time.Sleep(time.Second / time.Duration(rate))
					}
					if rate == 800 && admitted != 8000 || rate == 3000 && (admitted > 11300 || admitted < 9700) {
						t.Errorf("%s, skew %v, %d/s: admitted %d in 10 s, expected 8000 at 800/s and 9700 to 11300 at 3000/s", algorithm, skew, rate, admitted)
					}
				})
			}
		}
	}
}
