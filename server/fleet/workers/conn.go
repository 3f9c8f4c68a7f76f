package workers

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/wakeup"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/server/model"
)

const (
	// maxIgnoredSkew is the largest clock difference that network delay could explain.
	maxIgnoredSkew = 3 * time.Second
	// maxQueuedCommands bounds the memory held for a worker that does not read.
	maxQueuedCommands = 256
	// briefDegradationHold is how long a worker is listed as degraded after an episode that no status report
	// described. It spans several rounds of alert evaluation.
	briefDegradationHold = 5 * time.Second
)

// workerConn is the state of one worker's connection. The writer goroutine sends the latest revision rather than
// a queue of them, so a slow worker costs bounded memory and delays no other.
type workerConn struct {
	socket            *protocol.Conn
	id, runID, region string
	// skew is added to the worker's timestamps. It is zero unless it exceeds maxIgnoredSkew.
	skew       time.Duration
	wakeWriter wakeup.Signal
	// isClosedByServer distinguishes a deliberate disconnection from a lost worker.
	isClosedByServer atomic.Bool
	// sentDirectory is nil for a worker that takes no directory. Only the writer uses it.
	sentDirectory *protocol.DirectoryVersion
	// directoryNumber is that of the last directory write that the worker applied, or -1 if it takes none.
	directoryNumber atomic.Int64
	// lacksDirectory says that there are tenants, and the worker can't receive them.
	lacksDirectory atomic.Bool

	mu     sync.Mutex
	worker model.Worker
	// wasLastStatusHealthy is false before the first status report.
	wasLastStatusHealthy bool
	briefDegradationAt   time.Time
	shares               []limiter.TenantShare
	concurrency          []protocol.ConcurrencyReading
	// reports holds the received reports, in order, until they are stored.
	reports []*protocol.Report
	outbox  outbox
}

// outbox holds what the writer goroutine has yet to send.
type outbox struct {
	storedReport *protocol.ReportID
	commands     []*protocol.Command
	needsFullSet bool
}

func newWorkerConn(socket *protocol.Conn, hello *protocol.Hello, address string) *workerConn {
	c := &workerConn{
		socket: socket, wakeWriter: wakeup.NewSignal(),
		id: protocol.StorableName(hello.ID), runID: protocol.StorableName(hello.RunID),
		region: protocol.StorableName(cmp.Or(hello.Region, protocol.DefaultRegion)),
	}
	c.sentDirectory = hello.Directory
	c.directoryNumber.Store(cmp.Or(hello.Directory, &protocol.DirectoryVersion{Number: -1}).Number)
	if skew := time.Since(hello.Now); !hello.Now.IsZero() && skew.Abs() > maxIgnoredSkew {
		c.skew = skew.Round(time.Second)
	}
	c.worker = model.Worker{
		ID: c.id, RunID: c.runID, Region: c.region, Address: address, Connected: time.Now().UTC(),
		Version: protocol.StorableName(hello.Version), CheckURL: protocol.StorableName(hello.CheckURL),
		ClockOffsetSeconds: -int64(c.skew / time.Second),
	}
	return c
}

func (c *workerConn) close() {
	c.isClosedByServer.Store(true)
	c.socket.Close()
}

func (c *workerConn) getWorker() model.Worker {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.worker
}

func (c *workerConn) getShares() []limiter.TenantShare {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.shares
}

func (c *workerConn) getReports() []*protocol.Report {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.reports
}

// applyMessage updates the connection's state, and reports whether other servers should learn of it at once.
func (c *workerConn) applyMessage(message *protocol.WorkerMessage) (isUrgent bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if ack := message.Ack; ack != nil {
		c.worker.Revision = ack.Revision
		c.worker.Error = fmt.Sprintf("%.1200s", ack.Error)
		isUrgent = true
	}
	if report := message.StatusReport; report != nil {
		status := &report.Status
		wasDegraded := c.worker.Degraded
		c.updateDegradationLocked(status, time.Now())
		isUrgent = isUrgent || c.worker.Degraded != wasDegraded
		c.worker.Warning = protocol.StorableName(status.Warning)
		if c.lacksDirectory.Load() {
			c.worker.Warning = noDirectoryWarning
		}
		c.worker.Keys = status.Keys
		c.worker.MaxKeys = status.MaxKeys
		c.worker.ChecksPerSecond = float64(report.Checks)
		c.shares = report.TenantShares
		c.concurrency = report.Concurrency[:min(len(report.Concurrency), protocol.MaxConcurrencyReadings)]
	}
	if message.DirectoryNumber > 0 {
		c.directoryNumber.Store(message.DirectoryNumber)
	}
	if message.Resend {
		c.outbox.needsFullSet = true
		c.wakeWriter.Notify()
	}
	if message.Report != nil {
		if len(c.reports) >= protocol.MaxUnackedReports {
			return isUrgent, fmt.Errorf("the worker sent more than %d unacknowledged reports", protocol.MaxUnackedReports)
		}
		sanitizeReport(message.Report, c.skew)
		c.reports = append(c.reports, message.Report)
	}
	return isUrgent, nil
}

// updateDegradationLocked also detects an episode that began and ended between two status reports.
func (c *workerConn) updateDegradationLocked(status *limiter.Status, now time.Time) {
	if c.wasLastStatusHealthy && !status.Degraded && status.DegradedDecisions > c.worker.DegradedDecisions {
		c.briefDegradationAt = now
	}
	c.wasLastStatusHealthy = !status.Degraded
	c.worker.DegradedDecisions = status.DegradedDecisions
	c.worker.Degraded = status.Degraded
	c.worker.Cause = protocol.StorableName(status.Cause)
	if !status.Degraded && now.Sub(c.briefDegradationAt) < briefDegradationHold {
		c.worker.Degraded = true
		c.worker.Cause = "decisions were degraded between two status reports: the worker's log has the cause"
	}
}

// enqueueCommand drops command if maxQueuedCommands are unsent. The caller then times out.
func (c *workerConn) enqueueCommand(command *protocol.Command) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.outbox.commands) < maxQueuedCommands {
		c.outbox.commands = append(c.outbox.commands, command)
		c.wakeWriter.Notify()
	}
}

// acknowledgeReports removes the first count reports, and tells the worker that they are stored.
func (c *workerConn) acknowledgeReports(count int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outbox.storedReport = new(c.reports[count-1].ReportID)
	c.reports = slices.Clone(c.reports[count:])
	c.wakeWriter.Notify()
}

func (c *workerConn) takeOutbox() outbox {
	c.mu.Lock()
	defer c.mu.Unlock()
	taken := c.outbox
	c.outbox = outbox{}
	return taken
}
