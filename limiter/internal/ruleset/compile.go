package ruleset

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/units"
	"github.com/weir-limiter/weir/rule"
)

// AdHocRuleID is the ID of Set.AdHoc.
const AdHocRuleID = "(ad hoc)"

var kindByAlgorithm = map[rule.Algorithm]algorithm.Kind{
	rule.TokenBucket:   algorithm.Bucket,
	rule.GCRA:          algorithm.Bucket,
	rule.FixedWindow:   algorithm.FixedWindow,
	rule.SlidingWindow: algorithm.SlidingWindow,
	rule.SlidingLog:    algorithm.SlidingLog,
	rule.Concurrency:   algorithm.Concurrency,
}

// compileRule reuses the overrides of previous, the same rule under the same secret, unless that is nil.
func (c *Compiler) compileRule(source rule.Rule, generation int64, secret *rule.Secret, previous *Rule) (*Rule, error) {
	edit := newOverrideEdit(previous, &source)
	normalized, err := source.WithOverrideList(edit.added).Normalize(secret)
	if err != nil {
		return nil, err
	}
	config := new(normalized.WithDefaults())
	r := c.newRule(config, generation, secret)
	r.source = source
	r.WindowLength = config.Window.Length()
	r.isWithinTenant = normalized.Scope == rule.ScopeUser && normalized.Per == nil
	r.Matcher = config.CompileSelection()
	r.exceptions = buildIndex(config, config.Except, func(match rule.Match) rule.Match { return match })
	r.costs = buildIndex(config, config.Costs, func(cost rule.Cost) rule.Match { return cost.Match })
	r.priorities = buildIndex(config, config.Priorities, func(ranking rule.Ranking) rule.Match { return ranking.Match })
	if config.Queue != nil && config.Action == rule.Reject && !c.IgnoresQueues {
		r.MaxQueueWait = algorithm.MicrosOf(config.Queue.MaxWait.Length())
		r.MaxQueueSize = cmp.Or(config.Queue.MaxSize, rule.DefaultQueueSize)
	}
	if config.Ban != nil {
		r.Ban = compileBan(config.Ban)
	}
	if config.Unit != "" {
		for _, cost := range append(slices.Clip(config.Costs), rule.Cost{Cost: 1}) {
			r.prices = append(r.prices, units.NewPrice(config.Unit, cost))
		}
	}
	if config.Share != nil {
		r.compileShare(secret)
	}
	edit.setNormalized(r, normalized.GetOverrideList())
	normalized = normalized.WithOverrides(nil) // releases a copy of the list before the index is built
	variants := variantCompiler{
		Compiler: c, rule: r, normalized: &normalized, secret: secret,
		fraction: computeRegionFraction(config.Regions.Shares, c.Region), byAmounts: map[[2]int64]*LimitVariant{},
	}
	return r, variants.compileAll(edit)
}

// splitsSubject reports whether the match of override may hold for only some of one subject's requests. A key or a
// user is assumed to have one tenant, and any of the three one tier.
func splitsSubject(override rule.PackedOverride, per []string) bool {
	impliesTenant := slices.Contains(per, rule.AttrKey) || slices.Contains(per, rule.AttrUser)
	impliesTier := impliesTenant || slices.Contains(per, rule.AttrTenant)
	for name := range override.Attributes() {
		isImplied := name == rule.AttrTenant && impliesTenant || name == rule.AttrTier && impliesTier
		if !isImplied && !slices.Contains(per, name) {
			return true
		}
	}
	return false
}

// newRule compiles the parts that an ad hoc limit has too.
func (c *Compiler) newRule(config *rule.Rule, generation int64, secret *rule.Secret) *Rule {
	r := &Rule{
		Config: config, Generation: generation,
		IsOff:       config.Action == rule.Off,
		IsShadow:    config.Action == rule.Shadow,
		Sheds:       config.Purpose == rule.Capacity,
		IsRegional:  config.Regions.Mode == rule.ByDemand,
		isPerTenant: slices.Contains(config.Per, rule.AttrTenant),
		scopeOrder:  slices.Index(rule.Scopes, config.Scope),
	}
	per := slices.Sorted(slices.Values(config.Per))
	for _, name := range per {
		r.Per = append(r.Per, config.ResolveField(name))
	}
	kind := kindByAlgorithm[config.Algorithm]
	// Stored counter IDs depend on this text. Buckets and windows hash alike, so usage survives a change between them.
	r.salt = secret.Digest(fmt.Sprintf("counter %q %d %q %d", config.ID, generation, per, max(kind, algorithm.SlidingWindow)))
	if config.Unit != "" { // usage in one unit means nothing in another
		r.salt = combineDigests(r.salt, secret.Digest("unit "+config.Unit))
	}

	r.HasPools = kind == algorithm.Concurrency && (config.Adaptive != nil || config.Share != nil)
	isShared := c.HasStore && config.Consistency != rule.Local
	r.Spec = CounterSpec{
		RuleHash: r.salt.Lo, Kind: kind, Window: config.Window, Timezone: config.Timezone,
		IsShared:           isShared,
		IsStrict:           isShared && (config.Consistency == rule.Strict || kind.UsesLog()),
		HasOverloadControl: (r.Sheds || config.Share != nil) && !r.HasPools,
		HasAffinity:        isShared && slices.Contains(config.Per, c.AffinityAttribute),
		FailsLocal:         isShared && config.OnFailure == rule.FailLocal,
	}
	r.IsEventual = config.Consistency == rule.Eventual && !r.Spec.IsStrict
	return r
}

func buildIndex[T any](config *rule.Rule, items []T, getMatch func(T) rule.Match) *rule.Index {
	if len(items) == 0 {
		return nil
	}
	matchers := make([]rule.Matcher, len(items))
	for i, item := range items {
		matchers[i] = config.CompileMatch(getMatch(item))
	}
	return rule.NewIndex(matchers)
}

func (r *Rule) compileShare(secret *rule.Secret) {
	r.ShareBy = r.Config.ResolveField(r.Config.Share.By)
	r.ShareWeights = map[rule.Digest]float64{}
	for name, weight := range r.Config.Share.Weights {
		r.ShareWeights[r.ShareBy.DigestValue(secret, name)] = weight
	}
}

func (c *Compiler) compileVariant(r *Rule, limit, capacity int64) (LimitVariant, error) {
	variant := LimitVariant{Limit: limit, Capacity: capacity}
	count := 1
	if r.Spec.IsShared {
		count = max(r.Config.Subcounters, 1)
	}
	var err error
	variant.Subcounters, err = c.SplitLimit(r, limit, capacity, count)
	return variant, err
}

// SplitLimit returns the specs of up to maxCount subcounters, whose sum is exactly the limit.
func (c *Compiler) SplitLimit(r *Rule, limit, capacity int64, maxCount int) (specs []*Spec, err error) {
	count := min(limit, capacity, int64(maxCount))
	for i := range count {
		spec, err := c.InternLimit(r, (limit+i)/count, (capacity+i)/count)
		if err != nil {
			return nil, err
		}
		specs = append(specs, spec)
	}
	return specs, nil
}

// InternLimit returns the spec of r's counters under the given limit. Only a bucket has a separate capacity.
func (c *Compiler) InternLimit(r *Rule, amount, capacity int64) (*Spec, error) {
	spec := r.Spec
	spec.Amount = amount
	spec.Capacity = amount
	if spec.Kind == algorithm.Bucket {
		spec.Capacity = capacity
	}
	return c.Specs.Intern(spec)
}

// CompileAdHocVariant returns the variant of a fixed window that comes with a request.
func (c *Compiler) CompileAdHocVariant(set *Set, limit int64, window time.Duration) (*LimitVariant, error) {
	variant := &LimitVariant{Limit: limit}
	if limit == 0 {
		return variant, nil
	}
	counterSpec := set.AdHoc.Spec
	counterSpec.Amount = limit
	counterSpec.Capacity = limit
	counterSpec.Window = rule.FormatWindow(window)
	spec, err := c.Specs.Intern(counterSpec)
	variant.Subcounters = []*Spec{spec}
	return variant, err
}

// computeRegionFraction returns region's part of a limit with fixed shares. A region that isn't listed gets the
// smallest listed share, so that a typo in a rule doesn't refuse all its callers.
func computeRegionFraction(shares map[string]float64, region string) float64 {
	if len(shares) == 0 {
		return 1
	}
	sum, smallest := 0.0, math.Inf(1)
	for _, name := range slices.Sorted(maps.Keys(shares)) { // sorted, so that every worker rounds alike
		sum += shares[name]
		if shares[name] > 0 {
			smallest = min(smallest, shares[name])
		}
	}
	if share, isListed := shares[region]; isListed {
		return share / sum
	}
	return smallest / sum
}

// scaleAmount rounds to the nearest integer, but never rounds a positive result to 0.
func scaleAmount(amount int64, fraction float64) int64 {
	if fraction == 1 || amount == 0 {
		return amount
	}
	return int64(max(math.Round(float64(amount)*fraction), math.Ceil(fraction)))
}
