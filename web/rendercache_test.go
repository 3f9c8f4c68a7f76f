package web

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/a-h/templ"
)

func TestRenderCache_RendersOncePerInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newRenderCache()
		var renderCount atomic.Int64
		subscribe := func() {
			var subscribers sync.WaitGroup
			for range 50 {
				subscribers.Go(func() {
					f.getOrRender("page", time.Time{}, func(context.Context) view {
						renderCount.Add(1)
						return view{body: templ.NopComponent, refreshInterval: 2 * feedInterval}
					})
				})
			}
			subscribers.Wait()
		}
		for second, expected := range []int64{1, 1, 2, 2, 3} {
			subscribe()
			if renderCount.Load() != expected {
				t.Errorf("render count = %d after %d s, expected %d", renderCount.Load(), second, expected)
			}
			time.Sleep(feedInterval)
		}
	})
}
