package model

import (
	"errors"
	"fmt"
)

// Sentinel errors. Each is wrapped in a message that is safe to show to the caller.
var (
	ErrNotFound = errors.New("not found")
	ErrExists   = errors.New("already exists")
	// ErrForbidden reports that the caller lacks a role or a namespace.
	ErrForbidden = errors.New("not allowed")
	// ErrStale reports that a write's precondition failed.
	ErrStale = errors.New("stale write")
	// ErrBusy reports that the server is at a concurrency limit.
	ErrBusy = errors.New("concurrency limit reached")
)

// DraftConflictError reports that a rule has a draft that the caller has not seen. It matches [ErrExists].
type DraftConflictError struct {
	DraftID string
	// Version is the draft's current version. A retry that passes it replaces the draft.
	Version int64
}

func (e *DraftConflictError) Error() string {
	return fmt.Sprintf("a different draft is already running as %s (revision %d): replace it, or discard it first", e.DraftID, e.Version)
}

func (e *DraftConflictError) Unwrap() error { return ErrExists }
