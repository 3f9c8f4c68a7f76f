package store

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/weir-limiter/weir/server/model"
)

// ChangeTopic is notified of each new revision, and whenever a credential may have lost a permission.
const ChangeTopic = "change"

// RuleCache holds the latest snapshot in memory, and is the only writer of rules. It is safe for concurrent use.
type RuleCache struct {
	store       *Store
	publish     func(*Snapshot)
	maxSetBytes int

	// updateLock is held to replace current. Unlike a mutex, waiting for it can be canceled.
	updateLock *semaphore.Weighted
	current    atomic.Pointer[Snapshot]
}

// NewRuleCache loads the latest snapshot. It calls publish with that snapshot and then with each later one, never
// concurrently. Revisions may be skipped, and their numbers decrease when the database is restored.
func (s *Store) NewRuleCache(ctx context.Context, publish func(*Snapshot)) (*RuleCache, error) {
	latest, err := readLatestRevisionID(ctx, s.db)
	if err != nil {
		return nil, err
	}
	snapshot, err := new(Snapshot).advanceTo(ctx, s.db, latest)
	if err != nil {
		return nil, err
	}
	cache := &RuleCache{store: s, publish: publish, maxSetBytes: defaultMaxSetBytes, updateLock: semaphore.NewWeighted(1)}
	cache.setCurrentLocked(snapshot)
	return cache, nil
}

// Current returns the latest snapshot that this process has loaded. It does no I/O.
func (c *RuleCache) Current() *Snapshot { return c.current.Load() }

// Refresh loads the revisions that other servers have written.
func (c *RuleCache) Refresh(ctx context.Context) error {
	latest, err := readLatestRevisionID(ctx, c.store.db)
	if err != nil || latest.nonce == c.Current().nonce {
		return err
	}
	if err := c.updateLock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.updateLock.Release(1)
	return c.store.ReadTx(ctx, func(tx *sql.Tx) error { return c.refreshLocked(ctx, tx) })
}

func (c *RuleCache) refreshLocked(ctx context.Context, tx *sql.Tx) error {
	base := c.Current()
	latest, err := readLatestRevisionID(ctx, tx)
	if err != nil || latest.nonce == base.nonce {
		return err
	}
	storedBase, err := readRevisionID(ctx, tx, base.Revision)
	if err != nil && !errors.Is(err, model.ErrNotFound) {
		return err
	}
	if storedBase.nonce != base.nonce { // a restore or a failover lost the cached revision
		base = new(Snapshot)
	}
	next, err := base.advanceTo(ctx, tx, latest)
	if err != nil {
		return err
	}
	c.setCurrentLocked(next)
	return nil
}

func (c *RuleCache) setCurrentLocked(next *Snapshot) {
	c.current.Store(next)
	c.publish(next)
}

// CommitEdit calls plan with an edit of the latest revision while no other server can write, and stores the
// changes as a new revision. It returns the resulting snapshot, which is the edit's base if nothing changed.
func (c *RuleCache) CommitEdit(ctx context.Context, actor Actor, plan func(*Edit) error) (*Snapshot, error) {
	if err := c.updateLock.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.updateLock.Release(1)
	var result *Snapshot
	err := c.store.writeSerialized(ctx, func(tx *sql.Tx) error {
		if err := c.refreshLocked(ctx, tx); err != nil {
			return err
		}
		result = c.Current()
		edit := newEdit(result)
		if err := plan(edit); err != nil || len(edit.writes) == 0 {
			return err
		}
		if err := edit.validate(ctx, tx); err != nil {
			return err
		}
		next, err := edit.writeRevision(ctx, tx, actor)
		if err != nil {
			return err
		}
		result, err = result.advanceTo(ctx, tx, next)
		if err != nil {
			return err
		}
		if err := result.validateSize(c.maxSetBytes); err != nil {
			return err
		}
		return c.store.Notify(ctx, tx, ChangeTopic)
	})
	if err != nil {
		return nil, err
	}
	if result != c.Current() {
		c.setCurrentLocked(result)
	}
	return result, nil
}

// DryRunEdit plans and validates an edit without storing it. It returns the edit's base.
func (c *RuleCache) DryRunEdit(ctx context.Context, plan func(*Edit) error) (*Snapshot, error) {
	if err := c.Refresh(ctx); err != nil {
		return nil, err
	}
	edit := newEdit(c.Current())
	if err := plan(edit); err != nil {
		return nil, err
	}
	return edit.Base, edit.validate(ctx, c.store.db)
}
