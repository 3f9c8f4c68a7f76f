package limiter

import (
	"encoding/gob"
	"fmt"
	"io"
	"maps"

	"github.com/weir-limiter/weir/limiter/internal/bans"
	"github.com/weir-limiter/weir/limiter/internal/ticket"
)

// snapshotVersion is that of the saved form: a gob stream of one header, and then the pages of package counters.
const snapshotVersion = 1

// snapshotHeader is part of the format, which gob matches by field name: never rename a field.
type snapshotHeader struct {
	Version int
	// Worker and Settled keep issued tickets valid, and settled ones from counting again.
	Worker    uint64
	Settled   ticket.SettledState
	Deletions map[string]int64
	Bans      []bans.Record
}

// SaveCounters writes the bans, the counters that this process alone holds, and its replicas of shared counters that
// take a minute or more to refill. Checks go on meanwhile. After [Limiter.Close] it also writes the usage
// that could not be reported.
func (l *Limiter) SaveCounters(w io.Writer) error {
	header := snapshotHeader{Version: snapshotVersion, Worker: l.workerID.Load(), Settled: l.settledTickets.GetState()}
	header.Bans = l.bans.List(l.clock.Read().Now)
	l.applyMu.Lock()
	header.Deletions = maps.Clone(l.deletionCounts)
	l.applyMu.Unlock()

	encoder := gob.NewEncoder(w)
	if err := encoder.Encode(header); err != nil {
		return err
	}
	return l.counters.EncodePages(encoder, l.store != nil && l.store.IsClosed())
}

// LoadCounters reads what SaveCounters wrote. Call it before the first check. The rules must then come
// with the secret that they had. If the data is truncated, the counters before that point are kept.
func (l *Limiter) LoadCounters(r io.Reader) error {
	decoder := gob.NewDecoder(r)
	var header snapshotHeader
	if err := decoder.Decode(&header); err != nil {
		return fmt.Errorf("these are not saved counters: %w", err)
	}
	if header.Version != snapshotVersion {
		return fmt.Errorf("the counters were saved in format %d, and this release reads format %d", header.Version, snapshotVersion)
	}
	l.bans.Merge(header.Bans, l.clock.Read().Now)
	if l.store == nil {
		l.workerID.Store(header.Worker)
		l.settledTickets.SetState(header.Settled)
		l.applyMu.Lock()
		maps.Copy(l.deletionCounts, header.Deletions)
		l.applyMu.Unlock()
	} else {
		defer l.store.RestoreReplicas() // the store may have lost data while this worker was stopped
	}
	if err := l.counters.DecodePages(decoder); err != nil {
		return fmt.Errorf("the saved counters are damaged: %w", err)
	}
	return nil
}
