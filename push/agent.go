// Package push connects a limiter to the control plane over one websocket. An [Agent] applies the rules that
// the server pushes, and reports counts, usage, sampled decisions and status. No check waits for the server.
package push

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/internal/fileutil"
	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/push/internal/outbox"
	"github.com/weir-limiter/weir/push/internal/stats"
)

const (
	// flushTimeout bounds the wait for acknowledgements at shutdown. It covers several of a server's flushes,
	// and leaves 2 s of the 5 s that limiterd allows for saving the rest.
	flushTimeout = 3 * time.Second
	// flushPollInterval is the most that polling adds to a shutdown.
	flushPollInterval = 10 * time.Millisecond

	lockFileName = "agent.lock"
)

// Config configures an [Agent].
type Config struct {
	// Server is the control plane's base URL. Without one, the agent only counts decisions for metrics.
	Server string
	// Token is a credential with the worker role.
	Token string
	// DataDir keeps the last rules and unreported usage across restarts and crashes. The agent locks it, so
	// each process needs its own. Without it, or without Server, nothing is saved.
	DataDir string
	// WorkerID names the worker in the console. The default is the host name with a random suffix.
	WorkerID string
	// Region is the region of the worker and its Redis. The default is "default".
	Region string
	// Version and CheckURL are only displayed in the console.
	Version, CheckURL string
	// HTTPClient connects to the server. Set it for a private certificate authority.
	HTTPClient *http.Client
	// DecisionLog, if set, receives a JSON line for each refusal, or with LogAllowed for each decision. No check waits
	// for it: lines are dropped, and counted, while it is too slow.
	DecisionLog io.Writer
	LogAllowed  bool
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Agent is a worker's end of the protocol. Make it the Observer of a limiter, then start it with that limiter.
type Agent struct {
	config   Config
	log      *slog.Logger
	runID    string
	recorder *stats.Recorder
	outbox   *outbox.Outbox
	lock     *os.File // nil without a data directory

	// decisionLog is nil without Config.DecisionLog. Start sets stopDecisionLog if it is not.
	decisionLog     *stats.DecisionLog
	stopDecisionLog func()

	// Start sets these. Without a server it sets only limiter.
	limiter                       *limiter.Limiter
	rules                         *ruleSyncer
	directory                     *directorySyncer
	stopReporting, stopConnecting context.CancelFunc
	reporting, connecting         sync.WaitGroup

	sampleLimit atomic.Int64
	session     atomic.Pointer[session] // nil while disconnected
	exiting     atomic.Bool

	closeOnce sync.Once
	closeErr  error
}

// NewAgent validates config, and creates and locks config.DataDir. It starts no goroutine.
func NewAgent(config Config) (*Agent, error) {
	runID := strings.ToLower(rand.Text())
	hostname, _ := os.Hostname()
	config.WorkerID = cmp.Or(config.WorkerID, cmp.Or(hostname, "worker")+"-"+runID[:6])
	config.Region = cmp.Or(config.Region, protocol.DefaultRegion)
	config.Token = strings.TrimSpace(config.Token)

	var err error
	if config.Server == "" {
		config.DataDir = ""
	} else if config.Server, err = normalizeServerURL(config.Server); err != nil {
		return nil, err
	}
	a := &Agent{config: config, log: cmp.Or(config.Logger, slog.Default()), runID: runID, recorder: stats.NewRecorder(config.Server == "")}
	if config.DataDir != "" {
		if a.lock, err = fileutil.Lock(filepath.Join(config.DataDir, lockFileName), "worker"); err != nil {
			return nil, fmt.Errorf("lock DataDir: %w", err)
		}
	}
	a.outbox = outbox.Open(outbox.Config{Directory: config.DataDir, RunID: runID, Region: config.Region, Logger: a.log})
	if config.DecisionLog != nil {
		a.decisionLog = stats.NewDecisionLog(config.DecisionLog, a.recorder, config.WorkerID, config.LogAllowed)
	}
	a.sampleLimit.Store(protocol.MaxSamples)
	return a, nil
}

// normalizeServerURL removes user information, which the bearer token replaces and connection errors would
// quote. Its error does not quote rawURL, because a password cannot be located in a malformed URL.
func normalizeServerURL(rawURL string) (string, error) {
	parsed, err := url.Parse(rawURL)
	isValid := err == nil && parsed.Host != "" && slices.Contains([]string{"http", "https", "ws", "wss"}, parsed.Scheme)
	// A "/", "?" or "#" in a password ends the host, and moves the rest of the password to another component.
	if !isValid || parsed.RawQuery != "" || parsed.Fragment != "" || strings.Contains(parsed.Path, "@") {
		return "", errors.New("the server address must be a URL such as http://127.0.0.1:8080, without credentials or a query")
	}
	parsed.User = nil
	return parsed.String(), nil
}

// Start applies the saved rules to l, if there are any, and keeps l connected to the server until [Agent.Close].
func (a *Agent) Start(l *limiter.Limiter) {
	a.limiter = l
	if a.decisionLog != nil {
		a.stopDecisionLog = a.startDecisionLog()
	}
	if !a.HasServer() {
		return
	}
	a.directory = newDirectorySyncer(l, a.config.DataDir, a.log) // first, because the rules make l ready
	a.rules = newRuleSyncer(l, a.recorder, a.config.DataDir, a.log)

	var reportingCtx, connectingCtx context.Context
	reportingCtx, a.stopReporting = context.WithCancel(context.Background())
	connectingCtx, a.stopConnecting = context.WithCancel(context.Background())
	a.reporting.Go(func() { newReporter(a).run(reportingCtx) })
	a.connecting.Go(func() { a.maintainConnection(connectingCtx) })
	a.connecting.Go(func() { a.rules.run(connectingCtx, a.handleAck) })
	a.connecting.Go(func() { a.directory.saveSignal.Listen(connectingCtx, a.directory.save) })
}

// handleAck runs after each change of the enforced rules.
func (a *Agent) handleAck() {
	a.activateDirectory()
	a.notifyWriter()
}

func (a *Agent) activateDirectory() { a.directory.activate(a.rules.applied.Load().set) }

// Decided counts a decision. It implements [limiter.Observer].
func (a *Agent) Decided(event *limiter.Event) {
	a.recorder.RecordDecision(event)
	if a.decisionLog != nil {
		a.decisionLog.Record(event)
	}
}

// Corrected adds a settlement or a refund to the tenant's usage. It implements [limiter.Observer].
func (a *Agent) Corrected(correction limiter.Correction) { a.recorder.RecordCorrection(&correction) }

// ObserveLatency records the duration of one decision. Timing about one decision in sixteen is enough.
func (a *Agent) ObserveLatency(duration time.Duration) { a.recorder.RecordLatency(duration) }

// Totals returns the cumulative counts, for package pushmetrics.
func (a *Agent) Totals() *stats.Totals { return a.recorder.ReadTotals() }

// WorkerID returns the worker's name in the console.
func (a *Agent) WorkerID() string { return a.config.WorkerID }

// Limiter returns the limiter that was passed to [Agent.Start].
func (a *Agent) Limiter() *limiter.Limiter { return a.limiter }

// HasServer reports whether [Config.Server] is set.
func (a *Agent) HasServer() bool { return a.config.Server != "" }

// Connected reports whether the agent has a connection to the server.
func (a *Agent) Connected() bool { return a.session.Load() != nil }

// Backlog returns the number of rows of counts and usage that no server has stored yet.
func (a *Agent) Backlog() int { return a.outbox.RowCount() }

// notifyWriter wakes the writer of the current session, if there is one.
func (a *Agent) notifyWriter() {
	if s := a.session.Load(); s != nil {
		s.writeSignal.Notify()
	}
}

// Close sends the remaining counts and usage, waits up to 3 seconds for the server to store them, saves the rest
// for the next start, and unlocks the data directory. Call it after the last check. Later calls have no effect.
func (a *Agent) Close(ctx context.Context) error {
	a.closeOnce.Do(func() {
		if a.stopDecisionLog != nil {
			a.stopDecisionLog()
		}
		if a.rules != nil {
			a.closeErr = a.shutDown(ctx)
		}
		if a.lock != nil {
			a.closeErr = errors.Join(a.closeErr, a.lock.Close())
		}
	})
	return a.closeErr
}

func (a *Agent) shutDown(ctx context.Context) error {
	a.stopReporting()
	a.reporting.Wait()
	a.waitForFlush(ctx)
	if s := a.session.Load(); s != nil {
		s.announceExit(ctx)
	}
	a.stopConnecting()
	a.connecting.Wait()
	a.rules.applyLatest()
	a.rules.saveRules()
	a.activateDirectory()
	a.directory.save()
	if rowCount := a.Backlog(); rowCount > 0 && a.config.DataDir == "" {
		a.log.Warn("counts and usage are lost: no server stored them, and there is no data directory", "rows", rowCount)
	}
	if err := a.outbox.Close(); err != nil {
		return fmt.Errorf("save unsent reports: %w", err)
	}
	return nil
}

// waitForFlush returns when the outbox is empty or flushTimeout expires. It waits for a reconnection only if
// there is no data directory to save the outbox in.
func (a *Agent) waitForFlush(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	for a.Backlog() > 0 && (a.Connected() || a.config.DataDir == "") && ctx.Err() == nil {
		time.Sleep(flushPollInterval)
	}
}
