//go:build chaos

package chaos

import (
	"flag"
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"time"
)

var (
	faultDuration = flag.Duration("fault", 5*time.Second, "Duration of each fault.")
	soakDuration  = flag.Duration("soak", 10*time.Minute, "Duration of the memory soak.")
	workerFlags   = flag.String("worker-flags", "", "Additional flags for every worker, such as longer timeouts on a busy machine.")
)

var measurementCount, missCount atomic.Int64

func TestMain(m *testing.M) {
	status := m.Run()
	fmt.Printf("%d measurements, %d missed their target\n", measurementCount.Load(), missCount.Load())
	if measurementCount.Load() == 0 {
		fmt.Println("FAIL: no scenario ran: SCENARIO matches none, or a required program is not installed")
		status = 1
	}
	os.Exit(status)
}

// report prints a measurement, and fails the scenario unless it meets its target.
func report(t *testing.T, meetsTarget bool, format string, args ...any) {
	measurementCount.Add(1)
	verdict := "ok  "
	if !meetsTarget {
		verdict = "MISS"
		missCount.Add(1)
		t.Fail()
	}
	fmt.Fprintln(t.Output(), verdict, fmt.Sprintf(format, args...))
}

func toPercent(part, total int) float64 { return 100 * float64(part) / float64(total) }

// computeErrorPercent returns the relative error of actual, which is positive if actual exceeds expected.
func computeErrorPercent(actual, expected int) float64 { return toPercent(actual-expected, expected) }

// pollUntil reports whether condition becomes true within 30 s.
func pollUntil(condition func() bool) bool {
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if condition() {
			return true
		}
	}
	return false
}
