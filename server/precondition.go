package server

import (
	"fmt"
	"slices"

	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

// Precondition is a condition on the target of a write. If it is false, the write fails with [model.ErrStale].
// The zero value is always true.
type Precondition struct {
	// SeenRevisions, unless nil, requires that the target exists and has not changed since one of these revisions.
	SeenRevisions []int64
	MustExist     bool
	MustNotExist  bool
}

// IfUnchanged requires that a rule is unchanged since version, a value of [store.Snapshot.Version].
// Version 0 requires that it does not exist.
func IfUnchanged(version int64) Precondition {
	if version == 0 {
		return Precondition{MustNotExist: true}
	}
	return Precondition{SeenRevisions: []int64{version}}
}

func (p Precondition) checkRule(snapshot *store.Snapshot, id string) error {
	version := snapshot.Version(id)
	return p.check("rule "+id, version > 0, version, snapshot.Revision)
}

func (p Precondition) checkRuleSet(snapshot *store.Snapshot) error {
	return p.check("the rule set", true, snapshot.Revision, snapshot.Revision)
}

func (p Precondition) check(target string, exists bool, version, latestRevision int64) error {
	isCurrent := func(seen int64) bool { return version <= seen && seen <= latestRevision }
	switch {
	case exists && p.MustNotExist:
		return fmt.Errorf("%w: %s already exists", model.ErrStale, target)
	case !exists && (p.MustExist || p.SeenRevisions != nil):
		return fmt.Errorf("%w: %s does not exist", model.ErrStale, target)
	case p.SeenRevisions != nil && !slices.ContainsFunc(p.SeenRevisions, isCurrent):
		return fmt.Errorf("%w: %s was changed in revision %d: read it again, and redo your change", model.ErrStale, target, version)
	}
	return nil
}
