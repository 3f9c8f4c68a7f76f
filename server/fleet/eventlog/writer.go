package eventlog

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/wakeup"
	"github.com/weir-limiter/weir/store"
)

const (
	// SamplesPerSecond is how many sampled decisions a server accepts from all its workers together. At about
	// 400 bytes each, they add 160 kB per second to the log.
	SamplesPerSecond = 400
	// maxBufferedSamples bounds the buffer during a database outage. Beyond it the samples are downsampled to a quarter.
	maxBufferedSamples = 16 * SamplesPerSecond
	// MaxDemandsPerFlush bounds the demand reports in one entry, to about 750 kB.
	MaxDemandsPerFlush = 5000
	// maxReadingsPerFlush bounds the quota readings in one entry, to about 2 MB. The others stay buffered.
	maxReadingsPerFlush = 5000
	// maxBufferedReadings bounds the buffer during a database outage, to about 50 MB. Workers repeat dropped
	// readings of active counters within a minute.
	maxBufferedReadings = 100_000
)

// Writer buffers events and appends them to the log in batches. It is safe for concurrent use.
type Writer struct {
	store    *store.Store
	serverID string
	// FlushRequests is notified when buffered data should not wait for the next periodic flush.
	FlushRequests wakeup.Signal

	mu            sync.Mutex
	samples       []*protocol.Sample
	demands       map[store.WindowKey]Demand
	quotaReadings []*protocol.Sample
	resets        []Reset
	peerMessage   PeerMessage
}

// NewWriter returns a writer whose entries carry serverID.
func NewWriter(db *store.Store, serverID string) *Writer {
	return &Writer{store: db, serverID: serverID, FlushRequests: wakeup.NewSignal(), demands: map[store.WindowKey]Demand{}}
}

// AddActivity buffers activity, except for its Counts: those reach the log only through reports.
func (w *Writer) AddActivity(activity Activity) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.samples = append(w.samples, activity.Samples...)
	if len(w.samples) > maxBufferedSamples {
		w.samples = protocol.Downsample(nil, w.samples, maxBufferedSamples/4)
	}
	for _, demand := range activity.Demand {
		previous, exists := w.demands[demand.Key()]
		if exists || len(w.demands) < MaxDemandsPerFlush {
			w.demands[demand.Key()] = demand.Merge(previous)
		}
	}
	if len(w.quotaReadings) < maxBufferedReadings {
		w.quotaReadings = append(w.quotaReadings, activity.QuotaReadings...)
	}
	w.resets = append(w.resets, activity.Resets...)
}

// SendToPeers buffers the commands and results of message, and requests a flush. A failed flush discards them.
func (w *Writer) SendToPeers(message PeerMessage) {
	w.mu.Lock()
	defer w.mu.Unlock()
	buffered := &w.peerMessage
	buffered.Commands = append(buffered.Commands, message.Commands...)
	buffered.EncryptedCommands = append(buffered.EncryptedCommands, message.EncryptedCommands...)
	buffered.DirectCommands = append(buffered.DirectCommands, message.DirectCommands...)
	buffered.Results = append(buffered.Results, message.Results...)
	w.FlushRequests.Notify()
}

func (w *Writer) takeBuffered() (Activity, PeerMessage) {
	w.mu.Lock()
	readingCount := min(len(w.quotaReadings), maxReadingsPerFlush)
	activity := Activity{
		Samples: w.samples, Demand: slices.Collect(maps.Values(w.demands)),
		QuotaReadings: w.quotaReadings[:readingCount], Resets: w.resets,
	}
	message := w.peerMessage
	w.samples = nil
	clear(w.demands)
	w.quotaReadings = slices.Clone(w.quotaReadings[readingCount:])
	w.resets = nil
	w.peerMessage = PeerMessage{}
	w.mu.Unlock()
	activity.Samples = protocol.Downsample(nil, activity.Samples, SamplesPerSecond)
	return activity, message
}

// Flush appends the buffered events, reports and workerList in one transaction. The reports of each run must be
// in order; those that are already stored are skipped. workerList may be nil. After an error, the activity stays
// buffered.
func (w *Writer) Flush(ctx context.Context, reports []*protocol.Report, workerList *WorkerList) error {
	activity, message := w.takeBuffered()
	message.WorkerList = workerList
	if len(reports) == 0 && activity.isEmpty() && message.isEmpty() {
		return nil
	}
	runIDs := make([]string, len(reports))
	for i, report := range reports {
		runIDs[i] = report.RunID
	}
	err := w.store.AppendFleetLog(ctx, time.Now().Unix(), runIDs, func(sequences map[string]int64) ([]store.LogEntry, error) {
		history := collectHistory(reports, sequences)
		var usage usageByRegion
		activity.Counts, usage = sumNewReports(reports, sequences)
		return w.encodeEntries(&activity, usage, history, &message)
	})
	if err != nil {
		w.AddActivity(activity)
	}
	return err
}

func (w *Writer) encodeEntries(activity *Activity, usage usageByRegion, history *historyEntry, message *PeerMessage) ([]store.LogEntry, error) {
	var entries []store.LogEntry
	for _, entry := range []struct {
		kind    string
		body    any
		isEmpty bool
	}{
		{kindActivity, activity, activity.isEmpty()},
		{kindUsage, usage, len(usage) == 0},
		{kindHistory, history, len(history.Refusals)+len(history.Demand) == 0},
		{kindPeerMessage, message, message.isEmpty()},
	} {
		if entry.isEmpty {
			continue
		}
		body, err := json.Marshal(entry.body)
		if err != nil {
			return nil, err
		}
		entries = append(entries, store.LogEntry{ServerID: w.serverID, Kind: entry.kind, Body: string(body)})
	}
	return entries, nil
}

// sumNewReports sums the reports whose sequence number exceeds their run's in sequences, and updates sequences.
func sumNewReports(reports []*protocol.Report, sequences map[string]int64) ([]protocol.Count, usageByRegion) {
	sums := map[protocol.CountKey]int64{}
	costs := map[store.UsageKey]int64{}
	for _, report := range reports {
		if report.Sequence <= sequences[report.RunID] {
			continue
		}
		sequences[report.RunID] = report.Sequence
		for _, count := range report.Counts {
			sums[count.CountKey] += count.N
		}
		usageByRegion{report.Region: report.Usage}.addTo(costs)
	}
	counts := make([]protocol.Count, 0, len(sums))
	for key, sum := range sums {
		counts = append(counts, protocol.Count{CountKey: key, N: sum})
	}
	usage := usageByRegion{}
	for key, cost := range costs {
		usage[key.Region] = append(usage[key.Region], protocol.UsageRow{Hour: key.Hour, Tenant: key.Tenant, Rule: key.Rule, Unit: key.Unit, Attributes: key.Attributes, Cost: cost})
	}
	return counts, usage
}
