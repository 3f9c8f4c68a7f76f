// Package workers is the server's end of the push protocol. A [Registry] holds this server's worker connections
// and the worker lists of the other servers. A [Dispatcher] runs commands on the workers of any server.
//
// Lock order: Registry.mu, then workerConn.mu. No other lock is held together with either.
package workers

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/server/fleet/eventlog"
	"github.com/weir-limiter/weir/server/fleet/regions"
	"github.com/weir-limiter/weir/server/fleet/ruleset"
	"github.com/weir-limiter/weir/server/fleet/tenants"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

const (
	// peerTTL is how long another server's worker list is valid: it tolerates three missed announcements.
	peerTTL = 4 * announceInterval
	// lostWorkerTTL is how long a lost worker stays listed: long enough for an operator who was paged to see it.
	lostWorkerTTL = 15 * time.Minute
	// maxLostWorkers bounds a server's lost workers to the size of the largest supported fleet.
	maxLostWorkers = 2000
)

// Config holds the dependencies of a [Registry].
type Config struct {
	ServerID  string
	Store     *store.Store
	Rules     *ruleset.Publisher
	Directory *tenants.Mirror
	Log       *eventlog.Writer
	Divider   *regions.Divider
	Logger    *slog.Logger
}

// peer is the last worker list of another server.
type peer struct {
	list       *eventlog.WorkerList
	receivedAt time.Time
}

// Registry tracks the workers of all servers. It is safe for concurrent use.
type Registry struct {
	config Config
	keys   keyPair
	calls  callTable
	// connCount is len(conns).
	connCount atomic.Int64
	// needsAnnouncement is set when the other servers' copy of this server's worker list is out of date.
	needsAnnouncement atomic.Bool
	storedReportCount atomic.Int64
	// announcedAt and wasAnnouncementEmpty describe the last worker list in the log. Only Flush uses them.
	announcedAt          time.Time
	wasAnnouncementEmpty bool

	mu sync.Mutex
	// conns and lost are keyed by run id, and peers by server id.
	conns map[string]*workerConn
	lost  map[string]model.Worker
	peers map[string]peer
}

// NewRegistry returns a registry without workers.
func NewRegistry(config Config) *Registry {
	return &Registry{
		config: config, keys: newKeyPair(), wasAnnouncementEmpty: true,
		conns: map[string]*workerConn{}, lost: map[string]model.Worker{}, peers: map[string]peer{},
	}
}

// addConn registers conn, and closes an earlier connection of the same worker, which must be half-open.
func (r *Registry) addConn(conn *workerConn) {
	r.mu.Lock()
	previous := r.conns[conn.runID]
	r.conns[conn.runID] = conn
	delete(r.lost, conn.runID)
	r.connCount.Store(int64(len(r.conns)))
	r.mu.Unlock()
	r.needsAnnouncement.Store(true)
	if previous != nil {
		previous.close()
	}
}

func (r *Registry) removeConn(conn *workerConn, isLost bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.conns[conn.runID] != conn {
		return
	}
	delete(r.conns, conn.runID)
	if isLost && len(r.lost) < maxLostWorkers {
		worker := conn.getWorker()
		worker.Lost = time.Now().UTC()
		worker.ChecksPerSecond = 0
		r.lost[conn.runID] = worker
	}
	r.connCount.Store(int64(len(r.conns)))
	r.needsAnnouncement.Store(true)
}

func (r *Registry) listConns() []*workerConn {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.AppendSeq(make([]*workerConn, 0, len(r.conns)), maps.Values(r.conns))
}

// NotifyWorkers makes every connection send the current revision and region fractions, if they have changed.
func (r *Registry) NotifyWorkers() {
	for _, conn := range r.listConns() {
		conn.wakeWriter.Notify()
	}
}

// DisconnectWorkers closes this server's connections. The workers keep their rules and reports, and reconnect.
func (r *Registry) DisconnectWorkers() {
	for _, conn := range r.listConns() {
		conn.close()
	}
}

// CountLocalWorkers returns the number of workers connected to this server.
func (r *Registry) CountLocalWorkers() int64 { return r.connCount.Load() }

// updatePeer records the worker list of another server.
func (r *Registry) updatePeer(serverID string, list *eventlog.WorkerList) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.peers[serverID] = peer{list: list, receivedAt: time.Now()}
}

// listPeers returns the valid worker lists of the other servers, by server id. The lists are immutable.
func (r *Registry) listPeers() map[string]*eventlog.WorkerList {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.peers, func(_ string, p peer) bool { return time.Since(p.receivedAt) > peerTTL })
	lists := make(map[string]*eventlog.WorkerList, len(r.peers))
	for serverID, p := range r.peers {
		lists[serverID] = p.list
	}
	return lists
}

func (r *Registry) listLocalWorkers() []model.Worker {
	conns := r.listConns()
	workers := make([]model.Worker, len(conns))
	for i, conn := range conns {
		workers[i] = conn.getWorker()
	}
	return workers
}

// locatedWorker is a worker and the id of its server.
type locatedWorker struct {
	model.Worker
	serverID string
}

// locateWorkers returns the connected workers of all servers, by run id.
func (r *Registry) locateWorkers() map[string]*locatedWorker {
	located := map[string]*locatedWorker{}
	add := func(serverID string, workers []model.Worker) {
		for _, worker := range workers {
			// The previous server of a worker that has moved lists it until it notices.
			if other := located[worker.RunID]; other == nil || worker.Connected.After(other.Connected) {
				located[worker.RunID] = &locatedWorker{worker, serverID}
			}
		}
	}
	add(r.config.ServerID, r.listLocalWorkers())
	for serverID, list := range r.listPeers() {
		add(serverID, list.Workers)
	}
	return located
}

func sortWorkers(workers []model.Worker) []model.Worker {
	slices.SortFunc(workers, func(a, b model.Worker) int {
		return cmp.Or(strings.Compare(a.Region, b.Region), strings.Compare(a.ID, b.ID))
	})
	return workers
}

// ListWorkers returns the connected workers of all servers, ordered by region and id.
func (r *Registry) ListWorkers() []model.Worker {
	located := r.locateWorkers()
	workers := make([]model.Worker, 0, len(located))
	for _, worker := range located {
		workers = append(workers, worker.Worker)
	}
	return sortWorkers(workers)
}

// ListRegions returns the distinct regions that have a connected worker.
func (r *Registry) ListRegions() []string {
	var names []string
	for _, worker := range r.ListWorkers() {
		names = append(names, worker.Region)
	}
	return slices.Compact(names)
}

// GetRollout reports how many connected workers of all servers enforce revision.
func (r *Registry) GetRollout(revision int64) model.Rollout {
	workers := r.ListWorkers()
	rollout := model.Rollout{Revision: revision, Workers: len(workers), Behind: []model.Worker{}}
	for _, worker := range workers {
		if worker.Revision >= revision {
			rollout.Live++
		} else {
			rollout.Behind = append(rollout.Behind, worker)
		}
	}
	return rollout
}

// WaitUntilEnforced returns when ctx is done or this server's workers have acknowledged revision. It does not
// wait for workers that were already behind the previous revision.
func (r *Registry) WaitUntilEnforced(ctx context.Context, revision int64) {
	isUpdating := func(w model.Worker) bool { return w.Revision == revision-1 && w.Error == "" }
	pollUntil(ctx, func() bool { return !slices.ContainsFunc(r.listLocalWorkers(), isUpdating) })
}

// pollUntil returns when isDone or ctx is done. It polls each millisecond, the time that a small update takes.
func pollUntil(ctx context.Context, isDone func() bool) {
	for ctx.Err() == nil && !isDone() {
		time.Sleep(time.Millisecond)
	}
}
