package stats

import (
	"encoding/json"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/timeslice"
)

const (
	// maxBacklogSamples bounds a backlog to what ten status reports carry. A longer one is downsampled by half.
	maxBacklogSamples = 10 * protocol.MaxSamples
	// maxDelayedBytes bounds the encoded delayed samples of one status report, far below the message size limit.
	maxDelayedBytes = 1 << 20
)

// SampleBacklog keeps the samples taken while no server is connected, so that top lists cover an outage.
// Only the collecting goroutine uses it.
type SampleBacklog struct {
	samples []*protocol.Sample
}

// Add appends samples, and downsamples the backlog if it is too long.
func (b *SampleBacklog) Add(samples []protocol.Sample) {
	for _, sample := range samples {
		b.samples = append(b.samples, &sample)
	}
	if len(b.samples) > maxBacklogSamples {
		b.samples = protocol.Downsample(new(timeslice.Start()), b.samples, maxBacklogSamples/2)
	}
}

// Take removes and returns the samples for one status report.
func (b *SampleBacklog) Take() (samples []protocol.Sample) {
	byteCount := 0
	for len(b.samples) > 0 && len(samples) < protocol.MaxSamples && byteCount < maxDelayedBytes {
		encoded, _ := json.Marshal(b.samples[0]) // only the length matters
		byteCount += len(encoded)
		samples = append(samples, *b.samples[0])
		b.samples = b.samples[1:]
	}
	return samples
}
