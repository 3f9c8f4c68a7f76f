package demo

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/limiter"
)

func TestGenerateBackendTraffic_LimitFollowsSlowdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		engine := limiter.New(limiter.Config{MaxKeys: 1000})
		defer engine.Close(t.Context())
		if err := engine.SetRules(LoadRules()...); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		go generateBackendTraffic(ctx, engine)
		averageLimit := func(seconds int) (mean float64) {
			for range seconds {
				time.Sleep(time.Second)
				mean += float64(engine.ConcurrencyStats()[0].Limit) / float64(seconds)
			}
			return mean
		}
		time.Sleep(slowdownStart + slowdownDuration - 20*time.Second)
		during := averageLimit(20)
		time.Sleep(20 * time.Second)
		after := averageLimit(20)
		if during >= backendServers || after <= backendServers {
			t.Errorf("mean limit = %.1f in the slowdown and %.1f after it, expected below and above %d", during, after, backendServers)
		}
		cancel()
		time.Sleep(time.Second) // queued checks end
	})
}
