// Package ruleset compiles rules into the immutable form that checks read, and derives counter IDs.
//
// A new rule field is declared and validated in package rule. Whatever a check needs of it is precomputed here, in
// [Rule] by compileRule, so that a rule that doesn't use the field costs nothing. A field that changes how a counter
// advances without its rule also belongs in [CounterSpec].
package ruleset

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/bans"
	"github.com/weir-limiter/weir/limiter/internal/units"
	"github.com/weir-limiter/weir/rule"
)

// Set is one revision of the rules, compiled. It is immutable.
type Set struct {
	// IsLoaded is false only for the set that a limiter starts with.
	IsLoaded bool
	Revision int64
	Secret   rule.Secret
	// TicketSecret signs tickets.
	TicketSecret rule.Secret
	// HasBans says that some rule has a Ban. BanCipher encrypts their subjects.
	HasBans   bool
	BanCipher bans.SubjectCipher
	// AdHoc stands for the limits that come with a request.
	AdHoc *Rule
	// Rules are in the order of enforcement. Index returns positions in it.
	Rules []*Rule
	Index *rule.Index
	ByID  map[string]*Rule
	// QueueRules are those with a MaxQueueWait.
	QueueRules []*Rule
}

// NewEmptySet returns the set of a limiter that has not been given rules.
func NewEmptySet() *Set { return &Set{Secret: rule.NewSecret(), Index: rule.NewIndex(nil)} }

// Rule is a compiled rule. It is immutable.
type Rule struct {
	// Config is the rule with its defaults.
	Config     *rule.Rule
	Generation int64
	// Spec is that of its counters, without Amount and Capacity.
	Spec CounterSpec
	// WindowLength is Spec.Window, parsed.
	WindowLength time.Duration

	IsOff, IsShadow, IsEventual bool
	// Sheds says that the purpose is capacity. IsRegional says that regions divide the limit by demand.
	Sheds, IsRegional bool
	// HasPools says that it is a concurrency rule that adapts or shares, which package slots enforces.
	HasPools bool

	Matcher    rule.Matcher
	ownVariant *LimitVariant
	// tierVariants is nil without tiers.
	tierVariants map[string]*LimitVariant
	// The indexes are nil for empty lists.
	exceptions, costs, priorities *rule.Index
	// overrides is nil for an empty list.
	overrides *overrideTable

	// Ban is nil for a rule that bans nobody.
	Ban *bans.Policy
	// prices is nil without a unit. It has an entry for each of the costs, and then the default.
	prices []units.Price

	// Per is the attributes that identify a counter, sorted.
	Per  []rule.Field
	salt rule.Digest
	// isPerTenant says that Per has the tenant. isWithinTenant counts a user separately in each tenant.
	isPerTenant, isWithinTenant bool

	// ShareWeights is nil unless the rule divides its limit by ShareBy.
	ShareWeights map[rule.Digest]float64
	ShareBy      rule.Field

	// MaxQueueWait is 0 unless the rule is enforced and has a queue.
	MaxQueueWait algorithm.Micros
	MaxQueueSize int

	// Rebalance is nil unless an edit has changed the number of subcounters.
	Rebalance *Rebalance

	scopeOrder int
	source     rule.Rule
}

// LimitVariant is a rule's own limit, or that of an override or a tier.
type LimitVariant struct {
	Limit, Capacity int64
	// Tier is set for the limit of a tier.
	Tier string
	// Subcounters has a spec for each subcounter. It is empty for a limit of 0.
	Subcounters []*Spec
	// bucketSalt is not zero for an override that has a separate bucket.
	bucketSalt uint64
}

// GetOwnVariant returns the limit that applies without an override.
func (r *Rule) GetOwnVariant() *LimitVariant { return r.ownVariant }

// getTierVariant returns the limit of tier, or the rule's own.
func (r *Rule) getTierVariant(tier string) *LimitVariant {
	if r.tierVariants != nil {
		if variant := r.tierVariants[tier]; variant != nil {
			return variant
		}
	}
	return r.GetOwnVariant()
}

// Replaces reports whether r displaces other. A shadow rule never displaces an enforced one.
func (r *Rule) Replaces(other *Rule) bool {
	return (other.IsShadow || !r.IsShadow) && r.Config.MayReplace(other.Config) && slices.Contains(r.Config.Replaces, other.Config.ID)
}

// Compiler holds the settings of a worker that compiled rules depend on.
type Compiler struct {
	Specs    *SpecRegistry
	HasStore bool
	Region   string
	// IgnoresQueues is for a clock that does not advance while a check waits.
	IgnoresQueues bool
	// AffinityAttribute is the attribute by which a load balancer routes, or empty.
	AffinityAttribute string
}

// Compile returns the compiled form of source. It reuses the rules and overrides of previous that are unchanged.
func (c *Compiler) Compile(source rule.Set, previous *Set) (*Set, error) {
	set := &Set{
		IsLoaded: true, Revision: source.Revision, Secret: source.Secret, TicketSecret: source.Secret.Derive("ticket"),
		ByID: make(map[string]*Rule, len(source.Rules)),
	}
	for _, config := range source.Rules {
		if set.ByID[config.ID] != nil {
			return nil, fmt.Errorf("rule %s is given twice", config.ID)
		}
		compiled := previous.ByID[config.ID]
		generation := source.Generations[config.ID]
		if compiled != nil && (previous.Secret != source.Secret || compiled.Generation != generation) {
			compiled = nil
		}
		if compiled == nil || !compiled.source.Equal(config) {
			var err error
			compiled, err = c.compileRule(config, generation, &set.Secret, compiled)
			if err != nil {
				return nil, fmt.Errorf("rule %s: %w", config.ID, err)
			}
		}
		set.HasBans = set.HasBans || compiled.Ban != nil
		set.ByID[config.ID] = compiled
		set.Rules = append(set.Rules, compiled)
		if compiled.MaxQueueWait > 0 {
			set.QueueRules = append(set.QueueRules, compiled)
		}
	}
	slices.SortStableFunc(set.Rules, func(a, b *Rule) int { return a.scopeOrder - b.scopeOrder })
	matchers := make([]rule.Matcher, len(set.Rules))
	for i, compiled := range set.Rules {
		matchers[i] = compiled.Matcher
	}
	set.Index = rule.NewIndex(matchers)
	set.BanCipher = bans.NewSubjectCipher(&set.Secret)
	adHoc := rule.Rule{ID: AdHocRuleID, Scope: rule.ScopeRoute, Algorithm: rule.FixedWindow}.WithDefaults()
	set.AdHoc = c.newRule(&adHoc, 0, &set.Secret)
	return set, nil
}
