package limiter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/bans"
	"github.com/weir-limiter/weir/limiter/internal/ruleset"
	"github.com/weir-limiter/weir/rule"
)

// ErrUnknownBan is returned by [Limiter.LiftBan].
var ErrUnknownBan = errors.New("no such ban: it may have expired or been lifted")

// Ban is an active ban of one subject under one rule.
type Ban struct {
	ID   string `json:"id"`
	Rule string `json:"rule"`
	// Subject has the attributes that the rule counts by, such as user=pat. A credential is its fingerprint.
	Subject string `json:"subject"`
	// Level is 1 for the subject's first ban, 2 for its second, and so on.
	Level   int       `json:"level"`
	Started time.Time `json:"started"`
	Expires time.Time `json:"expires"`
	// Shadow says that the rule is in shadow, so the ban refuses nothing.
	Shadow bool `json:"shadow,omitempty"`
}

// Cursor returns the value of [BanQuery.Before] that continues a listing after b. Cursors sort by start time.
func (b *Ban) Cursor() string { return fmt.Sprintf("%016x%s", b.Started.UnixMicro(), b.ID) }

// BanQuery selects bans. An empty field matches all.
type BanQuery struct {
	ID   string `json:"id,omitempty"`
	Rule string `json:"rule,omitempty"`
	// Namespaces selects the bans of their rules.
	Namespaces []string `json:"namespaces,omitempty"`
	// Search is a case-insensitive substring of the subject.
	Search string `json:"search,omitempty"`
	// Before is a [Ban.Cursor].
	Before string `json:"before,omitempty"`
	Limit  int    `json:"limit,omitempty"`
}

// ListBans returns the active bans that query selects, newest first.
func (l *Limiter) ListBans(query BanQuery) (list []Ban) {
	rules, now := l.rules.Load(), l.clock.Read().Now
	records := slices.DeleteFunc(l.bans.List(now), func(record bans.Record) bool {
		r := findBanningRule(rules, &record)
		if !record.IsActive(now) || r == nil || cmp.Or(query.Rule, record.Rule) != record.Rule {
			return true
		}
		return len(query.Namespaces) > 0 && !slices.Contains(query.Namespaces, r.Config.Namespace)
	})
	slices.SortFunc(records, func(a, b bans.Record) int {
		return cmp.Or(cmp.Compare(b.StartedAt, a.StartedAt), cmp.Compare(b.ID, a.ID))
	})
	search := strings.ToLower(query.Search)
	for _, record := range records {
		ban := Ban{
			ID: fmt.Sprintf("%016x", record.ID), Rule: record.Rule, Level: record.Level, Shadow: record.IsShadow,
			Started: time.UnixMicro(int64(record.StartedAt)).UTC(), Expires: time.UnixMicro(int64(record.ExpiresAt)).UTC(),
		}
		if cmp.Or(query.ID, ban.ID) != ban.ID || query.Before != "" && ban.Cursor() >= query.Before {
			continue
		}
		ban.Subject = rules.BanCipher.Decrypt(record.EncryptedSubject)
		if !strings.Contains(strings.ToLower(ban.Subject), search) {
			continue
		}
		list = append(list, ban)
		if len(list) == query.Limit {
			break
		}
	}
	return list
}

// LiftBan ends a ban on every worker that shares the store, and resets its counter. The subject's next ban is a first
// one. After [ErrStoreUnavailable] the ban stays, because the exhausted counter would start another.
func (l *Limiter) LiftBan(ctx context.Context, id string) error {
	numericID, err := strconv.ParseUint(id, 16, 64)
	t := l.clock.Read()
	record := l.bans.FindActive(numericID, t.Now)
	if err != nil || record == nil {
		return ErrUnknownBan
	}
	r := findBanningRule(l.rules.Load(), record)
	if r == nil {
		return ErrUnknownBan
	}
	if err := l.resetCounter(ctx, r, record.Counter, t); err != nil {
		return err
	}
	l.bans.Lift(record, l.clock.Read().Now)
	return nil
}

// findBanningRule returns the rule that enforces record, or nil if an edit or a deletion has made it void.
func findBanningRule(rules *ruleset.Set, record *bans.Record) *ruleset.Rule {
	r := rules.ByID[record.Rule]
	if r == nil || r.Ban == nil || r.Config.Action == rule.Off || r.Spec.RuleHash != record.RuleHash || r.IsShadow != record.IsShadow {
		return nil
	}
	return r
}

// startBanReplication shares the bans through the store, if there is one, until ctx is done.
func (l *Limiter) startBanReplication(ctx context.Context) {
	store, canShareBans := l.config.Store.(bans.Store)
	if !canShareBans {
		return
	}
	l.banReplicator = &bans.Replicator{
		Table: l.bans, Store: store, Clock: l.clock, Logger: l.config.Logger,
		IsNeeded: func() bool { return l.rules.Load().HasBans },
	}
	l.maintenance.Go(func() { l.banReplicator.Run(ctx) })
}

// getBanID differs in shadow, so that enforcing a rule bans nobody for what it only reported.
func (m *ruleMatch) getBanID() uint64 {
	if m.Rule.IsShadow {
		return ^m.counterID.Key
	}
	return m.counterID.Key
}

// refuseIfBanned refuses a match of a rule with a ban field if its subject is banned.
func (e *evaluation) refuseIfBanned(m *ruleMatch) (isBanned bool) {
	record := e.limiter.bans.FindActive(m.getBanID(), e.time.Now)
	if record == nil {
		return false
	}
	m.refusal = Banned
	m.isDegraded = false
	m.result.RetryAfter = record.RetryAt - e.time.Now
	return true
}

// startBans bans the subject under each rule whose balance refused it. A refusal that the store would have had to
// confirm, or one by a worker's share of the balance, may be wrong and bans nobody.
func (e *evaluation) startBans(request *requestState, matches []ruleMatch) {
	for i := range matches {
		m := matches[i].primary
		if m.Rule.Ban == nil || m.refusal != OverLimit || m.roundTrip == tripNeeded || algorithm.Fits(m.Required, m.result.Balance) {
			continue
		}
		record := e.limiter.bans.Start(bans.Record{
			ID: m.getBanID(), Rule: m.Rule.Config.ID, RuleHash: m.Rule.Spec.RuleHash, IsShadow: m.Rule.IsShadow, Counter: m.counterID,
			EncryptedSubject: e.rules.BanCipher.Encrypt(m.Rule.DescribeSubject(&request.subject)),
			StartedAt:        e.time.Now, RetryAt: e.time.Now + m.result.RetryAfter,
		}, m.Rule.Ban)
		m.result.RetryAfter = record.RetryAt - e.time.Now
	}
}
