package workers

import (
	"maps"
	"net"
	"slices"
	"time"

	"github.com/weir-limiter/weir/server/model"
)

// ListLostWorkers returns the workers of all servers whose connection ended without an orderly exit, and that
// have not reconnected or been restarted since. They are ordered by region and id.
func (r *Registry) ListLostWorkers() []model.Worker {
	lost := r.listLocalLostWorkers()
	for _, list := range r.listPeers() {
		lost = append(lost, list.LostWorkers...)
	}
	if len(lost) > 0 {
		lost = slices.DeleteFunc(lost, newReplacementTest(r.ListWorkers()))
	}
	return sortWorkers(lost)
}

func (r *Registry) listLocalLostWorkers() []model.Worker {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.AppendSeq([]model.Worker{}, maps.Values(r.lost))
}

// pruneLostWorkers removes this server's lost workers that have expired or been replaced.
func (r *Registry) pruneLostWorkers() {
	if len(r.listLocalLostWorkers()) == 0 {
		return
	}
	isReplaced := newReplacementTest(r.ListWorkers())
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.lost, func(_ string, w model.Worker) bool { return isReplaced(w) || time.Since(w.Lost) > lostWorkerTTL })
}

// newReplacementTest returns a function that reports whether a lost worker, or its restart, is among connected.
func newReplacementTest(connected []model.Worker) func(lost model.Worker) bool {
	connectedAt := map[identity]time.Time{}
	for i := range connected {
		for _, id := range listIdentities(&connected[i]) {
			if connected[i].Connected.After(connectedAt[id]) {
				connectedAt[id] = connected[i].Connected
			}
		}
	}
	return func(lost model.Worker) bool {
		return slices.ContainsFunc(listIdentities(&lost), func(id identity) bool { return connectedAt[id].After(lost.Connected) })
	}
}

// identity is a set of properties that a worker keeps across a restart.
type identity struct{ id, region, host, checkURL string }

// listIdentities includes the listening address, because the default worker id changes with each start.
func listIdentities(w *model.Worker) []identity {
	identities := []identity{{id: w.ID}}
	if host, _, err := net.SplitHostPort(w.Address); err == nil && w.CheckURL != "" {
		identities = append(identities, identity{region: w.Region, host: host, checkURL: w.CheckURL})
	}
	return identities
}
