package timeslice_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/internal/timeslice"
)

func TestYield_BoundsSliceAndTotalSleep(t *testing.T) {
	const step = 10 * time.Microsecond
	for _, c := range []struct{ work, maxSlice, maxSleep time.Duration }{
		{50 * time.Microsecond, 50 * time.Microsecond, 0},
		{5 * time.Millisecond, 400 * time.Microsecond, 30 * time.Millisecond},
		{time.Second, 5 * time.Millisecond, 500 * time.Millisecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			job := timeslice.Start()
			start := time.Now()
			var slice, longestSlice time.Duration
			for range c.work / step {
				time.Sleep(step)
				slice += step
				longestSlice = max(longestSlice, slice)
				before := time.Now()
				job.Yield()
				if time.Since(before) > 0 {
					slice = 0
				}
			}
			if longestSlice > c.maxSlice {
				t.Errorf("work %s: longest slice = %s, expected at most %s", c.work, longestSlice, c.maxSlice)
			}
			if slept := time.Since(start) - c.work; slept > c.maxSleep {
				t.Errorf("work %s: total sleep = %s, expected at most %s", c.work, slept, c.maxSleep)
			}
		})
	}
}
