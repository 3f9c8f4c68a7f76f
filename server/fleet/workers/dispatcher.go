package workers

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/server/fleet/eventlog"
	"github.com/weir-limiter/weir/server/model"
)

var (
	// ErrNoWorkers means that no worker is connected, or that none replied.
	ErrNoWorkers = errors.New("no worker answered")
	// ErrPartial means that a reset missed some workers. It is safe to retry.
	ErrPartial = errors.New("the reset did not reach every worker")
)

const (
	// maxExplainers is how many of a server's workers explain a request. Workers that share a Redis agree, so
	// more only matter for small fleets without one.
	maxExplainers = 16
	// workerTimeout adds a second of network delay to a worker's own timeout.
	workerTimeout = protocol.CommandTimeout + time.Second
	// revisionWaitTimeout is how long a command waits for its server to publish its MinRevision. It exceeds the
	// interval at which servers poll for revisions.
	revisionWaitTimeout = 1500 * time.Millisecond
	// peerTimeout adds a second for each pass through the log.
	peerTimeout = revisionWaitTimeout + workerTimeout + 2*time.Second
	// latestRevisionTimeout bounds the delay that an unreachable database adds to a command.
	latestRevisionTimeout = 500 * time.Millisecond
	// maxPeerMessageAge keeps a server that was suspended from executing old resets. It allows for clock skew.
	maxPeerMessageAge = 2 * time.Minute
)

// Dispatcher runs commands on the workers of all servers. It is safe for concurrent use.
type Dispatcher struct {
	registry *Registry
}

// NewDispatcher returns a dispatcher for the workers in registry.
func NewDispatcher(registry *Registry) *Dispatcher { return &Dispatcher{registry: registry} }

// Explain asks workers in every region to evaluate request under the latest revision, and spends nothing.
// Its error is [ErrNoWorkers] or a [*limiter.RequestError], unless every worker failed in another way.
func (d *Dispatcher) Explain(ctx context.Context, request limiter.Request) (model.Explained, error) {
	result := d.broadcast(ctx, "", request)
	switch strictest := result.Strictest; {
	case strictest != nil:
		return model.Explained{
			Decision: model.NewDecision(strictest.Decision), Rules: strictest.Rules, Omitted: strictest.Omitted,
			Worker: strictest.Worker, Region: strictest.Region, Asked: result.Workers,
		}, nil
	case result.Failure != nil:
		return model.Explained{}, result.Failure.Err()
	}
	return model.Explained{}, ErrNoWorkers
}

// Reset clears the counter of request's subject under one rule, on every worker. Its error is
// [limiter.ErrUnknownRule], a [*limiter.RequestError], [ErrNoWorkers] or [ErrPartial].
func (d *Dispatcher) Reset(ctx context.Context, ruleID string, request limiter.Request) (model.Reached, error) {
	config := &d.registry.config
	if config.Rules.Current().FindRule(ruleID) == nil {
		return model.Reached{}, fmt.Errorf("%w: %.200q", limiter.ErrUnknownRule, ruleID)
	}
	result := d.broadcast(ctx, ruleID, request)
	if result.Workers > 0 {
		reset := eventlog.Reset{Rule: ruleID, Tenant: protocol.StorableName(request.Tenant), At: time.Now()}
		config.Log.AddActivity(eventlog.Activity{Resets: []eventlog.Reset{reset}})
	}
	missed := model.FormatWorkerCount(result.Missed)
	switch {
	case result.Failure != nil && result.Failure.Field != "":
		return result.Reached, result.Failure.Err()
	case result.Failure != nil:
		return result.Reached, fmt.Errorf("%w: it missed %s: %s", ErrPartial, missed, result.Failure.ErrorMessage)
	case result.Workers == 0:
		return result.Reached, ErrNoWorkers
	case result.Missed > 0:
		return result.Reached, fmt.Errorf("%w: %s did not answer", ErrPartial, missed)
	}
	return result.Reached, nil
}

// ReadQuotaBalances runs queries on the worker with runID, under this server's revision. It returns one balance
// per query, or nil if the worker did not reply or does not support the command.
func (d *Dispatcher) ReadQuotaBalances(ctx context.Context, runID string, queries []protocol.QuotaQuery) []protocol.QuotaBalance {
	config := &d.registry.config
	worker := d.registry.locateWorkers()[runID]
	if worker == nil {
		return nil
	}
	command := &protocol.Command{ID: rand.Text(), QuotaQueries: queries, MinRevision: config.Rules.Current().Number()}
	var result *eventlog.CombinedResult
	if worker.serverID == config.ServerID {
		result = d.runLocally(ctx, command, runID)
	} else {
		result = d.registry.calls.run(ctx, callKey{command.ID, true}, map[string]int{worker.serverID: 1}, peerTimeout, func() {
			direct := eventlog.DirectCommand{ServerID: worker.serverID, RunID: runID, Command: command}
			config.Log.SendToPeers(eventlog.PeerMessage{DirectCommands: []eventlog.DirectCommand{direct}})
		})
	}
	if len(result.QuotaBalances) != len(queries) {
		return nil
	}
	return result.QuotaBalances
}

// HandlePeerMessage applies a message from another server. Its commands run in the background until ctx is done.
func (d *Dispatcher) HandlePeerMessage(ctx context.Context, serverID string, message *eventlog.PeerMessage, age time.Duration, isReplay bool) {
	if age >= maxPeerMessageAge || isReplay && age >= peerTTL {
		return
	}
	if message.WorkerList != nil {
		d.registry.updatePeer(serverID, message.WorkerList)
	}
	if isReplay {
		return
	}
	runAndReply := func(command *protocol.Command, runID string) {
		result := d.runLocally(ctx, command, runID)
		d.registry.config.Log.SendToPeers(eventlog.PeerMessage{Results: []*eventlog.CombinedResult{result}})
	}
	for _, command := range slices.Concat(message.Commands, d.registry.keys.decryptCommands(message.EncryptedCommands)) {
		go runAndReply(command, "")
	}
	for _, direct := range message.DirectCommands {
		if direct.ServerID == d.registry.config.ServerID {
			go runAndReply(direct.Command, direct.RunID)
		}
	}
	for _, result := range message.Results {
		d.registry.calls.deliver(callKey{result.ID, true}, serverID, result)
	}
}

// broadcast explains request on the workers of every server, or resets its counter if resetRule is set.
func (d *Dispatcher) broadcast(ctx context.Context, resetRule string, request limiter.Request) *eventlog.CombinedResult {
	command := &protocol.Command{ID: rand.Text(), ResetRule: resetRule, Request: d.redactRequest(request), MinRevision: d.getLatestRevision(ctx)}
	command.Units = request.Units
	command.IsEstimate = request.IsEstimate
	hasCredentials := !slices.Equal(request.Attributes, protocol.WithoutCredentials(request.Attributes)) ||
		request.Endpoint != protocol.RedactURL(request.Endpoint)
	return d.broadcastCommand(ctx, command, hasCredentials)
}

// broadcastCommand runs command on the workers of every server. With hasCredentials it is relayed encrypted.
func (d *Dispatcher) broadcastCommand(ctx context.Context, command *protocol.Command, hasCredentials bool) *eventlog.CombinedResult {
	config := &d.registry.config
	workerCounts := map[string]int{}
	for _, worker := range d.registry.locateWorkers() {
		if worker.serverID != config.ServerID {
			workerCounts[worker.serverID]++
		}
	}
	// A reset is also sent for workers that connected to another server too recently to be listed.
	needsPeers := len(workerCounts) > 0 || command.IsForAllWorkers()
	localResult := make(chan *eventlog.CombinedResult, 1)
	go func() { localResult <- d.runLocally(ctx, command, "") }()
	result := d.registry.calls.run(ctx, callKey{command.ID, true}, workerCounts, peerTimeout, func() {
		if hasCredentials {
			config.Log.SendToPeers(eventlog.PeerMessage{EncryptedCommands: encryptCommand(command, d.registry.listPeers())})
		} else if needsPeers {
			config.Log.SendToPeers(eventlog.PeerMessage{Commands: []*protocol.Command{command}})
		}
	})
	mergeResult(result, <-localResult)
	return result
}

// getLatestRevision returns the latest committed revision, which another server may have written a moment ago.
// Without the database it returns the published one.
func (d *Dispatcher) getLatestRevision(ctx context.Context) int64 {
	ctx, cancel := context.WithTimeout(ctx, latestRevisionTimeout)
	defer cancel()
	latest, err := d.registry.config.Store.LatestRevision(ctx)
	if err != nil {
		return d.registry.config.Rules.Current().Number()
	}
	return latest
}

// redactRequest replaces the key by its fingerprint, and removes the endpoint's query, which may hold a key.
func (d *Dispatcher) redactRequest(request limiter.Request) limiter.Request {
	if current := d.registry.config.Rules.Current(); current != nil && request.Key != "" {
		request.KeyFingerprint = current.Set.Secret.Fingerprint(request.Key)
	}
	// A worker can't find a key's owner by its fingerprint.
	tenant, user := d.registry.config.Directory.Current().Directory.FindOwner(request.Key, time.Now().UnixMicro())
	request.Tenant = cmp.Or(request.Tenant, tenant)
	request.User = cmp.Or(request.User, user)
	request.Key = ""
	request.SecondKey = ""
	if queryStart := strings.IndexAny(request.Endpoint, "?#"); queryStart >= 0 {
		request.Endpoint = cmp.Or(request.Endpoint[:queryStart], "/")
	}
	return request
}

// runLocally runs command on this server's workers, or only on the one with runID if that is set. It first waits
// for the command's revision to be published: a connection then sends that revision before the command.
func (d *Dispatcher) runLocally(ctx context.Context, command *protocol.Command, runID string) *eventlog.CombinedResult {
	waitCtx, cancel := context.WithTimeout(ctx, revisionWaitTimeout)
	defer cancel()
	pollUntil(waitCtx, func() bool { return d.registry.config.Rules.Current().Number() >= command.MinRevision })
	conns := d.registry.listConns()
	if runID != "" {
		conns = slices.DeleteFunc(conns, func(conn *workerConn) bool { return conn.runID != runID })
	} else if !command.IsForAllWorkers() {
		conns = selectExplainers(conns)
	}
	recipients := map[string]int{}
	for _, conn := range conns {
		recipients[conn.runID] = 1
	}
	return d.registry.calls.run(ctx, callKey{commandID: command.ID}, recipients, workerTimeout, func() {
		for _, conn := range conns {
			conn.enqueueCommand(command)
		}
	})
}

// selectExplainers returns maxExplainers of conns, plus one for each region that those do not cover.
func selectExplainers(conns []*workerConn) (selected []*workerConn) {
	coveredRegions := map[string]bool{}
	for _, conn := range conns {
		if len(selected) < maxExplainers || !coveredRegions[conn.region] {
			selected = append(selected, conn)
			coveredRegions[conn.region] = true
		}
	}
	return selected
}
