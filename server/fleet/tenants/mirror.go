// Package tenants keeps a server's copy of the directory, sends it to workers, and reports on tenants' quotas.
package tenants

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter/directory"
	"github.com/weir-limiter/weir/store"
)

// A worker that has missed more writes than these limits retain gets a full copy. The bytes hold a few of the largest
// writes, and the count a minute of frequent small ones.
const (
	maxRecentBytes  = 32 << 20
	maxRecentWrites = 10_000
)

// Mirror is the directory in memory, so that a server can serve workers while its database is down. It is safe for
// concurrent use.
type Mirror struct {
	store       *store.Store
	onChange    func()
	refreshLock *semaphore.Weighted
	current     atomic.Pointer[State]
}

// State is a version of the directory. Directory may also contain later writes.
type State struct {
	Directory *directory.Directory
	Version   protocol.DirectoryVersion
	// recent has the last writes, oldest first, and recentBytes the size of their messages.
	recent      []encodedWrite
	recentBytes int
}

// encodedWrite is the message that takes a worker from base to the next version.
type encodedWrite struct {
	base    protocol.DirectoryVersion
	message []byte
}

// NewMirror returns a mirror that is empty until [Mirror.Refresh], which calls onChange after each change.
func NewMirror(db *store.Store, onChange func()) *Mirror {
	m := &Mirror{store: db, onChange: onChange, refreshLock: semaphore.NewWeighted(1)}
	m.current.Store(&State{Directory: directory.New(*db.Secret()), Version: db.GetEmptyDirectoryVersion()})
	return m
}

// Current returns the latest state.
func (m *Mirror) Current() *State { return m.current.Load() }

// Refresh reads the writes that the mirror lacks. Without any, it runs one single-row query.
func (m *Mirror) Refresh(ctx context.Context) error {
	if err := m.refreshLock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer m.refreshLock.Release(1)
	err := m.store.FollowDirectory(ctx, m.Current().Version, m.applyWrite)
	if !errors.Is(err, store.ErrDirectoryChanged) {
		return err
	}
	loaded, version, err := m.store.LoadDirectory(ctx)
	if err != nil {
		return err
	}
	m.current.Store(&State{Directory: loaded, Version: version})
	m.onChange()
	return nil
}

func (m *Mirror) applyWrite(update *protocol.DirectoryUpdate) error {
	message, err := json.Marshal(protocol.ServerMessage{Directory: update})
	if err != nil {
		return err
	}
	next := *m.Current()
	next.Directory.Apply(update.Changes)
	next.recent = append(next.recent, encodedWrite{next.Version, message}) // earlier states don't see the new element
	next.recentBytes += len(message)
	next.Version = *update.Version
	if next.recentBytes > maxRecentBytes || len(next.recent) > maxRecentWrites {
		next.dropOldWrites()
	}
	m.current.Store(&next)
	m.onChange()
	return nil
}

// dropOldWrites shrinks s.recent to half of its limits, so that the copy that frees the messages is rare.
func (s *State) dropOldWrites() {
	for len(s.recent) > 1 && (s.recentBytes > maxRecentBytes/2 || len(s.recent) > maxRecentWrites/2) {
		s.recentBytes -= len(s.recent[0].message)
		s.recent = s.recent[1:]
	}
	s.recent = slices.Clone(s.recent)
}

// SendTo takes a worker from base to s.Version: by the writes in between if they are retained, else by a full copy.
func (s *State) SendTo(conn *protocol.Conn, base protocol.DirectoryVersion) error {
	if base == s.Version {
		return nil
	}
	index := int64(len(s.recent)) - (s.Version.Number - base.Number)
	if index >= 0 && index < int64(len(s.recent)) && s.recent[index].base == base {
		for _, write := range s.recent[index:] {
			if err := conn.WriteEncoded(write.message); err != nil {
				return err
			}
		}
		return nil
	}
	for update := range protocol.SplitDirectory(s.Directory, s.Version) {
		if err := conn.Write(protocol.ServerMessage{Directory: update}); err != nil {
			return err
		}
	}
	return nil
}
