// Package gctuning adjusts the garbage collector to the size of the live heap.
package gctuning

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/weir-limiter/weir/internal/periodic"
)

const (
	// gcHeadroomBytes is the garbage allowed between collections: 16 times the runtime's minimum heap of 4 MiB.
	gcHeadroomBytes = 64 << 20
	// minHeapBytes caps the GC percentage at 800, since the runtime also scales its minimum heap size by it.
	minHeapBytes = 8 << 20
	// minGCPercent applies above 256 MiB. The counter tables hold no pointers, so marking them is cheap.
	minGCPercent = 25
	// gcTuningInterval is shorter than the time to allocate gcHeadroomBytes. A percentage that was set for a small heap
	// would otherwise let it grow to nine times a large rule set that has just arrived.
	gcTuningInterval = 50 * time.Millisecond
)

// Run lets 64 MiB of garbage accumulate between collections, or a quarter of the live heap if that is more,
// until ctx is done. Go's default would collect a small worker many times per second under gRPC, and double
// the memory of a large one. It is for a program's main function, and does nothing if GOGC is set.
func Run(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	liveBytes := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	currentPercent := 100
	periodic.Run(ctx, gcTuningInterval, func() {
		metrics.Read(liveBytes)
		targetPercent := computeGCPercent(liveBytes[0].Value.Uint64())
		// SetGCPercent stops the world, so small changes are skipped. A late decrease would raise the peak.
		if targetPercent > currentPercent*5/4 || targetPercent < currentPercent*19/20 {
			currentPercent = targetPercent
			debug.SetGCPercent(targetPercent)
		}
	})
}

func computeGCPercent(liveBytes uint64) int {
	return int(max(100*gcHeadroomBytes/max(liveBytes, minHeapBytes), minGCPercent))
}
