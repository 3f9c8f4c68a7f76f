// Package eventlog is the append-only log in the database through which servers share what their workers send.
// Each server appends to it with a [Writer] and follows it with a [Reader], so all derive the same state from it.
// A [Compactor] aggregates it into the history tables.
//
// The JSON forms of the entry types are stored, and are read by servers of other releases: they may only gain fields.
package eventlog

import (
	"encoding/json"
	"log/slog"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

// Retention is how long entries stay in the log. It covers the live range from any minute boundary before it,
// so that a server that starts can rebuild that range.
const Retention = model.Live + 2*time.Minute

// The values of [store.LogEntry.Kind]. A server skips unknown kinds.
const (
	kindActivity = "activity/1"
	kindUsage    = "usage/1"
	// kindHistory starts with kindUsage, so that a [Reader] skips both.
	kindHistory     = kindUsage + "+history/1"
	kindPeerMessage = "presence/1"
)

// Activity is the traffic that one server received between two flushes.
type Activity struct {
	Counts  []protocol.Count   `json:"counts,omitempty"`
	Samples []*protocol.Sample `json:"samples,omitempty"`
	Demand  []Demand           `json:"demand,omitempty"`
	// QuotaReadings is as in [protocol.StatusReport].
	QuotaReadings []*protocol.Sample `json:"quotas,omitempty"`
	Resets        []Reset            `json:"resets,omitempty"`
}

func (a *Activity) isEmpty() bool {
	return len(a.Counts)+len(a.Samples)+len(a.Demand)+len(a.QuotaReadings)+len(a.Resets) == 0
}

// Reset records that one of a tenant's counters was reset.
type Reset struct {
	Rule   string    `json:"rule"`
	Tenant string    `json:"tenant"`
	At     time.Time `json:"at"`
}

// Demand is one region's report on one counter, derived from a [limiter.BusyCounter].
type Demand struct {
	Counter uint64  `json:"counter,string"`
	Region  string  `json:"region"`
	Rule    string  `json:"rule"`
	At      int64   `json:"at"`
	Demand  float64 `json:"demand"`
	Rate    float64 `json:"rate"`
	Used    float64 `json:"used,omitempty"`
	Limit   float64 `json:"limit,omitempty"`
	// WindowEnd is the end of a fixed window, or zero for a counter that is divided as a rate.
	WindowEnd int64 `json:"ends,omitempty"`
	// AnchorDay is the day on which a billing month starts, or zero.
	AnchorDay int `json:"anchor_day,omitempty"`
}

// Key identifies the counter and the region.
func (d Demand) Key() store.WindowKey { return store.WindowKey{Counter: d.Counter, Region: d.Region} }

// Merge combines d with the previous report of the same key. Each worker reports for its whole region, so
// within one second the highest values are the most recent.
func (d Demand) Merge(previous Demand) Demand {
	switch {
	case d.At < previous.At:
		return previous
	case d.At == previous.At && d.WindowEnd == previous.WindowEnd:
		d.Demand = max(d.Demand, previous.Demand)
		d.Used = max(d.Used, previous.Used)
	}
	return d
}

// usageByRegion is the body of a usage entry. Only the compactor reads it.
type usageByRegion map[string][]protocol.UsageRow

func (u usageByRegion) addTo(costs map[store.UsageKey]int64) {
	for region, rows := range u {
		for _, row := range rows {
			key := store.UsageKey{Hour: row.Hour, Tenant: row.Tenant, Rule: row.Rule, Region: region, Unit: row.Unit, Attributes: row.Attributes}
			costs[key] = protocol.AddCost(costs[key], row.Cost)
		}
	}
}

// PeerMessage is a transient message from one server to the others.
type PeerMessage struct {
	WorkerList *WorkerList `json:"roster,omitempty"`
	// Commands are for the workers of every server.
	Commands []*protocol.Command `json:"questions,omitempty"`
	// EncryptedCommands holds commands with credentials, each encrypted with one server's [WorkerList.PublicKey].
	EncryptedCommands [][]byte          `json:"sealed,omitempty"`
	DirectCommands    []DirectCommand   `json:"direct,omitempty"`
	Results           []*CombinedResult `json:"replies,omitempty"`
}

func (m *PeerMessage) isEmpty() bool {
	return m.WorkerList == nil && len(m.Commands)+len(m.EncryptedCommands)+len(m.DirectCommands)+len(m.Results) == 0
}

// DirectCommand is a command for one worker.
type DirectCommand struct {
	ServerID string            `json:"server"`
	RunID    string            `json:"run"`
	Command  *protocol.Command `json:"command"`
}

// WorkerList describes the workers of one server.
type WorkerList struct {
	Workers     []model.Worker `json:"workers"`
	LostWorkers []model.Worker `json:"lost,omitempty"`
	// Shares is keyed by region.
	Shares map[string][]model.TenantShare `json:"shares,omitempty"`
	// Concurrency is keyed by region.
	Concurrency map[string][]protocol.ConcurrencyReading `json:"concurrency,omitempty"`
	PublicKey   []byte                                   `json:"key,omitempty"`
}

// CombinedResult combines the results of several workers for the command with the same ID.
type CombinedResult struct {
	ID string `json:"id"`
	model.Reached
	Strictest     *WorkerExplanation      `json:"strictest,omitempty"`
	Failure       *protocol.CommandResult `json:"failure,omitempty"`
	Bans          []limiter.Ban           `json:"bans,omitempty"`
	QuotaBalances []protocol.QuotaBalance `json:"quota_balances,omitempty"`
	// QuotasByRegion is [protocol.CommandResult.TenantQuotas] for each region.
	QuotasByRegion map[string][][]limiter.Quota `json:"quotas_by_region,omitempty"`
}

// WorkerExplanation is an explanation and the worker that gave it.
type WorkerExplanation struct {
	limiter.Explanation
	Worker string `json:"worker"`
	Region string `json:"region"`
}

// decodeEntry returns the body of entry. It logs a corrupt entry and returns nil, so that later ones are still read.
func decodeEntry[T any](entry store.LogEntry, logger *slog.Logger) *T {
	var body T
	if err := json.Unmarshal([]byte(entry.Body), &body); err != nil {
		logger.Error("skipped a corrupt entry of the fleet log", "position", entry.Position, "error", err)
		return nil
	}
	return &body
}
