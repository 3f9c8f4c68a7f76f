// Package protocol defines the websocket messages between a worker and the control plane, and the
// connection that carries them. Servers send rule updates and commands; workers send counts, usage,
// sampled decisions and status. Package push is the worker's end, and server/fleet is the server's.
package protocol

import (
	"time"

	"github.com/weir-limiter/weir/limiter"
)

// Path is the URL path of the workers' websocket.
const Path = "/workers/connect"

// Subprotocol is the websocket subprotocol. Within one version messages only gain fields, and both ends
// ignore unknown fields.
const Subprotocol = "weir.v1"

// WorkerMessage is a message from a worker. The first one has Hello.
type WorkerMessage struct {
	Hello *Hello `json:"hello,omitempty"`
	// Ack reports the result of the last [RuleUpdate].
	Ack *Ack `json:"ack,omitempty"`
	// Resend requests the full rule set, after an incremental update that did not apply.
	Resend        bool           `json:"resend,omitempty"`
	StatusReport  *StatusReport  `json:"pulse,omitempty"`
	Report        *Report        `json:"report,omitempty"`
	CommandResult *CommandResult `json:"answer,omitempty"`
	// DirectoryNumber is that of the last [DirectoryVersion] that the worker applied.
	DirectoryNumber int64 `json:"directory,omitempty"`
	// Exiting says that the worker is shutting down, so that the end of its connection is no failure.
	Exiting bool `json:"exiting,omitempty"`
}

// ServerMessage is a message from a server. An empty one is a keepalive.
type ServerMessage struct {
	Update    *RuleUpdate      `json:"update,omitempty"`
	Directory *DirectoryUpdate `json:"directory,omitempty"`
	// StoredReport acknowledges that this report, and all sent before it, are in the database.
	StoredReport *ReportID `json:"stored,omitempty"`
	// SampleLimit, when set, is the maximum number of samples in each later [StatusReport].
	SampleLimit int      `json:"samples,omitempty"`
	Command     *Command `json:"question,omitempty"`
	// RegionShares, when not nil, replaces the region's fractions of the counters that are divided between regions.
	RegionShares map[uint64]float64 `json:"shares,omitzero"`
}

// Hello identifies a worker at the start of a connection.
type Hello struct {
	ID string `json:"id"`
	// RunID is random for each start of the worker.
	RunID    string    `json:"run"`
	Region   string    `json:"region"`
	Version  string    `json:"version,omitempty"`
	CheckURL string    `json:"check_url,omitempty"`
	Now      time.Time `json:"now"`
	// AnnouncesExit says that the worker sends [WorkerMessage.Exiting] before an orderly exit.
	AnnouncesExit bool `json:"announces_exit,omitempty"`
	// Directory is the version that the worker has. Without it, the server sends no [DirectoryUpdate].
	Directory *DirectoryVersion `json:"directory,omitempty"`
}

// Ack gives the revision that a worker enforces, and the reason why it did not apply a later one.
type Ack struct {
	Revision int64  `json:"revision"`
	Error    string `json:"error,omitempty"`
}

// StatusReport is a worker's state in the last second. It is not retransmitted if it is lost.
type StatusReport struct {
	Status       limiter.Status        `json:"status"`
	Checks       int64                 `json:"checks"`
	Samples      []Sample              `json:"samples,omitempty"`
	TenantShares []limiter.TenantShare `json:"shares,omitempty"`
	BusyCounters []limiter.BusyCounter `json:"busy,omitempty"`
	Concurrency  []ConcurrencyReading  `json:"concurrency,omitempty"`
	// DelayedSamples holds at most MaxSamples decisions from a time when the worker had no server.
	DelayedSamples []Sample `json:"delayed_samples,omitempty"`
	// QuotaReadings holds the balances of quota counters that have changed. They represent no decisions. One
	// that comes from a settlement has no Subject, and only the tenant in its Request.
	QuotaReadings []Sample `json:"quotas,omitempty"`
}

// Limits and defaults that both ends rely on.
const (
	// DefaultRegion is the region of a worker that configures none.
	DefaultRegion = "default"
	// MaxSamples is the maximum number of sampled decisions in one [StatusReport]: about 100 KiB of JSON per second.
	MaxSamples = 200
	// MaxBusyCounters is the maximum number of counters that one [StatusReport] submits for division between regions:
	// about 50 KiB of JSON per second.
	MaxBusyCounters = 500
	// MaxUnackedReports is how many reports a worker sends before it waits for [ServerMessage.StoredReport].
	// It bounds a server's memory for one worker at 40,000 rows.
	MaxUnackedReports = 4
	// MaxReportRows is the maximum length of [Report.Counts], and of [Report.Usage]. With the longest names,
	// fully escaped, a report still fits in MaxWorkerMessageBytes.
	MaxReportRows = 5000
)
