package push

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/wakeup"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/push/internal/stats"
	"github.com/weir-limiter/weir/rule"
)

var errEmptyDatabase = errors.New("the server has a different database with no rules, so this worker keeps its previous rules: " +
	"correct the server's --database, or create a rule there")

// ruleSyncer applies rule updates to a limiter, saves them, and then acknowledges them. Each stage takes only
// the latest output of the previous one, so a burst of updates builds no queue, and a slow disk delays only
// the acknowledgement.
type ruleSyncer struct {
	limiter  *limiter.Limiter
	recorder *stats.Recorder
	log      *slog.Logger

	// received is the base of the next incremental update, even if the limiter rejected it.
	// Only the session's reader uses it.
	received      *rule.Set
	pending       atomic.Pointer[pendingRevision]
	pendingSignal wakeup.Signal

	// applyMu serializes applyLatest.
	applyMu       sync.Mutex
	applied       atomic.Pointer[appliedRules]
	appliedSignal wakeup.Signal

	// Only saveRules uses store, once the rules are loaded.
	store ruleStore
	ack   atomic.Pointer[protocol.Ack]
}

// pendingRevision is a revision that is not applied yet, or the error from decoding it.
type pendingRevision struct {
	revision int64
	set      *rule.Set
	err      error
}

// appliedRules is the set that the limiter enforces, if any, and the reason why it does not enforce a later one.
type appliedRules struct {
	set          *rule.Set
	errorMessage string
}

// newRuleSyncer applies the rules saved in dataDir. Without them, l is not ready until a server sends rules.
func newRuleSyncer(l *limiter.Limiter, recorder *stats.Recorder, dataDir string, log *slog.Logger) *ruleSyncer {
	s := &ruleSyncer{
		limiter: l, recorder: recorder, store: ruleStore{directory: dataDir}, log: log,
		pendingSignal: wakeup.NewSignal(), appliedSignal: wakeup.NewSignal(),
	}
	s.applied.Store(&appliedRules{})
	if err := s.loadRules(); err != nil {
		log.Error("the saved rules are unusable; waiting for a server", "error", err)
	}
	s.ack.Store(s.applied.Load().buildAck())
	return s
}

func (s *ruleSyncer) loadRules() error {
	loadErr := s.store.load()
	saved := s.store.saved
	if saved == nil {
		return loadErr
	}
	if err := s.applySet(saved); err != nil {
		s.store = ruleStore{directory: s.store.directory}
		return err
	}
	if loadErr != nil {
		s.log.Error("the latest saved edits of the rules are unusable", "error", loadErr)
	}
	s.log.Info("started from the saved rules", "revision", saved.Revision, "rules", len(saved.Rules))
	return nil
}

// run applies and saves received updates until ctx is done. It calls onAck after each change of s.ack.
func (s *ruleSyncer) run(ctx context.Context, onAck func()) {
	var stages sync.WaitGroup
	stages.Go(func() { s.pendingSignal.Listen(ctx, s.applyLatest) })
	s.appliedSignal.Listen(ctx, func() {
		s.ack.Store(s.saveRules())
		onAck()
	})
	stages.Wait()
}

// receiveUpdate queues update. It returns true if update is incremental and does not apply to the last one
// received, so that the server must send the full set.
func (s *ruleSyncer) receiveUpdate(update *protocol.RuleUpdate) (needsFullSet bool) {
	set, err := update.Apply(s.received)
	s.received = set
	if err != nil && update.Base != nil {
		return true
	}
	if err == nil && update.Base == nil { // each connection starts with the full set
		protocol.ShareOverrides(set, s.applied.Load().set)
	}
	s.pending.Store(&pendingRevision{update.Revision, set, err})
	s.pendingSignal.Notify()
	return false
}

// applyLatest returns when the limiter has been given the latest revision received before the call.
func (s *ruleSyncer) applyLatest() {
	s.applyMu.Lock()
	defer s.applyMu.Unlock()
	pending := s.pending.Swap(nil)
	if pending == nil {
		return
	}
	err := pending.err
	if err == nil {
		err = s.applySet(pending.set)
	}
	if err != nil {
		s.log.Error("cannot apply a revision; the previous rules stay in force", "revision", pending.revision, "error", err)
		s.applied.Store(&appliedRules{s.applied.Load().set, fmt.Sprintf("revision %d: %.1000s", pending.revision, err)})
	}
	s.appliedSignal.Notify()
}

// applySet rejects an empty set from another database, which the fleet secret identifies. That is a server
// with a wrong or lost database, and following it would disable every limit.
func (s *ruleSyncer) applySet(set *rule.Set) error {
	current := s.applied.Load().set
	if current != nil && len(current.Rules) > 0 && len(set.Rules) == 0 && set.Secret != current.Secret {
		return errEmptyDatabase
	}
	if err := s.limiter.Apply(*set); err != nil {
		return err
	}
	s.recorder.SetRules(set)
	s.applied.Store(&appliedRules{set: set})
	return nil
}

// saveRules writes the enforced rules, unless they are saved already, and returns their acknowledgement.
func (s *ruleSyncer) saveRules() *protocol.Ack {
	applied := s.applied.Load()
	set, saved := applied.set, s.store.saved
	if set == saved {
		return applied.buildAck()
	}
	var err error
	if saved != nil && (set.Secret != saved.Secret || set.Revision < saved.Revision) {
		s.log.Warn("the server's database was restored or replaced; applying its rules", "from", saved.Revision, "to", set.Revision)
		err = s.store.keepReplacedRules()
	}
	if err == nil {
		err = s.store.save(set)
	}
	if err != nil {
		s.log.Error("cannot save the rules; a restart without a server would use older ones", "error", err)
	}
	return applied.buildAck()
}

func (a *appliedRules) buildAck() *protocol.Ack {
	ack := &protocol.Ack{Error: a.errorMessage}
	if a.set != nil {
		ack.Revision = a.set.Revision
	}
	return ack
}
