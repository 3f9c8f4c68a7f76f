package limiter_test

import (
	"testing"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func TestReset_ClearsCachedRefusals(t *testing.T) {
	forEachRateAlgorithm(t, func(f *fixture, algorithm rule.Algorithm) {
		r := newKeyRule(algorithm, 5, "1h")
		f.setRules(r)
		f.expectAdmitted(5, 100, alice)
		for _, l := range f.workers {
			if err := l.Reset(background, r.ID, limiter.Request{KeyFingerprint: secret.Fingerprint("alice")}); err != nil {
				f.Fatal(err)
			}
		}
		f.expectAdmitted(5, 100, alice)
	})
}

func TestReset_ClearsSeparateBucketOfOverride(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		r := newKeyRule(rule.TokenBucket, 10, "1h")
		export := limiter.Request{Key: "alice", Endpoint: "/export"}
		r.Overrides = []rule.Override{{Match: rule.Match{"endpoint": {"/export"}}, Limit: 2}}
		f.setRules(r)
		for range 2 {
			f.expectAdmitted(10, 12, alice)
			f.expectAdmitted(2, 4, export)
			for _, l := range f.workers {
				expectEqual(f, "error", l.Reset(background, r.ID, export), nil)
			}
		}
	})
}
