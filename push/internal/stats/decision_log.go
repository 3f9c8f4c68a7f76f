package stats

import (
	"bytes"
	"encoding/json"
	"io"
	"sync"
	"sync/atomic"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/timeslice"
	"github.com/weir-limiter/weir/limiter"
)

// DecisionLog writes decisions as JSON lines. A check only copies its decision to a bounded buffer, and drops it if
// that is full. Only one goroutine may call [DecisionLog.Flush].
type DecisionLog struct {
	output          io.Writer
	recorder        *Recorder
	workerID        string
	includesAllowed bool
	droppedCount    atomic.Int64

	mu     sync.Mutex
	buffer *sampleBuffer
	// spare is swapped with buffer, so that a write holds no lock.
	spare *sampleBuffer
	lines bytes.Buffer
}

// NewDecisionLog returns a log of refusals and of shadow refusals, and with includesAllowed of all decisions. It
// redacts them as recorder does its samples.
func NewDecisionLog(output io.Writer, recorder *Recorder, workerID string, includesAllowed bool) *DecisionLog {
	return &DecisionLog{output: output, recorder: recorder, workerID: workerID, includesAllowed: includesAllowed, buffer: &sampleBuffer{}, spare: &sampleBuffer{}}
}

// Record buffers a line for the decision, and one for each shadow rule that would have refused an admitted request.
func (l *DecisionLog) Record(event *limiter.Event) {
	if !event.Decision.Allowed {
		l.addLine(event, findNamedResult(event), protocol.Outcome(getReason(event.Decision)))
		return
	}
	if l.includesAllowed {
		l.addLine(event, findNamedResult(event), protocol.Allowed)
	}
	for i := range event.Rules {
		if event.Rules[i].Refusal != "" {
			l.addLine(event, &event.Rules[i], protocol.WouldRefuse)
		}
	}
}

func (l *DecisionLog) addLine(event *limiter.Event, result *limiter.Outcome, outcome protocol.Outcome) {
	l.mu.Lock()
	defer l.mu.Unlock()
	previousCount := len(l.buffer.entries)
	l.buffer.add(event, result, protocol.Sample{Outcome: outcome, Weight: 1, Worker: l.workerID, Rule: event.Decision.Rule})
	if len(l.buffer.entries) == previousCount {
		l.droppedCount.Add(1)
	}
}

// Flush writes the buffered decisions, and then a line with the number of dropped ones, if there are any.
func (l *DecisionLog) Flush() error {
	l.mu.Lock()
	l.buffer, l.spare = l.spare, l.buffer
	l.mu.Unlock()
	defer l.spare.reset()
	l.lines.Reset()
	encoder := json.NewEncoder(&l.lines)
	job := timeslice.Start()
	for i := range l.spare.entries {
		job.Yield()
		sample := l.spare.entries[i].cloneSample()
		l.recorder.redactor.Load().RedactSample(&sample)
		_ = encoder.Encode(sample) // a sample with a finite weight always encodes
	}
	droppedCount := l.droppedCount.Swap(0)
	if droppedCount > 0 {
		_ = encoder.Encode(map[string]any{"worker": l.workerID, "dropped": droppedCount})
	}
	if l.lines.Len() == 0 {
		return nil
	}
	_, err := l.output.Write(l.lines.Bytes())
	if err != nil {
		l.droppedCount.Add(droppedCount + int64(len(l.spare.entries)))
	}
	return err
}
