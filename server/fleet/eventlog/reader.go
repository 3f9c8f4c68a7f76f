package eventlog

import (
	"context"
	"log/slog"
	"time"

	"github.com/weir-limiter/weir/store"
)

// Handler receives a log's entries. isReplay marks entries from before the reader's first read or from a
// restored database: they rebuild state, and no caller is waiting for them.
type Handler struct {
	OnActivity func(activity *Activity, isReplay bool)
	// OnPeerMessage receives the messages of other servers only.
	OnPeerMessage func(serverID string, message *PeerMessage, age time.Duration, isReplay bool)
	// OnRestore is called before the log is replayed because the database was restored from a backup.
	OnRestore func()
}

// Reader follows the log. It is not safe for concurrent use.
type Reader struct {
	store    *store.Store
	serverID string
	handler  Handler
	logger   *slog.Logger

	position   int64
	isReplayed bool
}

// NewReader returns a reader that starts at the oldest entry.
func NewReader(db *store.Store, serverID string, handler Handler, logger *slog.Logger) *Reader {
	return &Reader{store: db, serverID: serverID, handler: handler, logger: logger}
}

// ReadNewEntries passes each unread entry to the handler, in order. After an error it resumes where it stopped.
func (r *Reader) ReadNewEntries(ctx context.Context) error {
	head, err := r.store.GetFleetLogHead(ctx)
	if err != nil {
		return err
	}
	if head < r.position {
		r.handler.OnRestore()
		r.position = 0
		r.isReplayed = false
	}
	if head > r.position {
		if err := r.store.ScanFleetLog(ctx, r.position, head, kindUsage, r.dispatchEntry); err != nil {
			return err
		}
	}
	r.position = head
	r.isReplayed = true
	return nil
}

func (r *Reader) dispatchEntry(entry store.LogEntry) error {
	r.position = entry.Position
	switch {
	case entry.Kind == kindActivity:
		if activity := decodeEntry[Activity](entry, r.logger); activity != nil {
			r.handler.OnActivity(activity, !r.isReplayed)
		}
	case entry.Kind == kindPeerMessage && entry.ServerID != r.serverID:
		if message := decodeEntry[PeerMessage](entry, r.logger); message != nil {
			r.handler.OnPeerMessage(entry.ServerID, message, time.Since(time.Unix(entry.At, 0)), !r.isReplayed)
		}
	}
	return nil
}
