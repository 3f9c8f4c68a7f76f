package rule

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/go-faster/jx"
)

// MaxTiers bounds a rule's tiers. Limits for single customers belong in overrides.
const MaxTiers = 100

// TierLimit is the limit of one tier, on the rule's own counter. In JSON a limit without a burst is a number.
type TierLimit struct {
	Limit int64 `json:"limit"`
	// Burst, when zero, is the rule's burst scaled with the limit.
	Burst int64 `json:"burst,omitempty"`
}

// MarshalJSON writes a number unless there is a burst.
func (t TierLimit) MarshalJSON() ([]byte, error) {
	if t.Burst == 0 {
		return json.Marshal(t.Limit)
	}
	type withoutMethods TierLimit
	return json.Marshal(withoutMethods(t))
}

// ToOverride returns the override that has the same effect as t has for tier.
func (t TierLimit) ToOverride(tier string) Override {
	return Override{Match: Match{AttrTier: {tier}}, Limit: t.Limit, Burst: t.Burst}
}

// ListTierNames returns the names of r's tiers in ascending order.
func (r *Rule) ListTierNames() []string { return slices.Sorted(maps.Keys(r.Tiers)) }

// AddNamedTiers adds to tiers each tier, or pattern of tiers, that some part of r names.
func (r *Rule) AddNamedTiers(tiers map[string]bool) {
	names := slices.Concat(r.ListTierNames(), r.Match[AttrTier])
	for _, exception := range r.Except {
		names = append(names, exception[AttrTier]...)
	}
	for _, cost := range r.Costs {
		names = append(names, cost.Match[AttrTier]...)
	}
	for _, ranking := range r.Priorities {
		names = append(names, ranking.Match[AttrTier]...)
	}
	if r.Share != nil && r.Share.By == AttrTier {
		names = slices.AppendSeq(names, maps.Keys(r.Share.Weights))
	}
	for _, name := range names {
		tiers[name] = true
	}
	for _, chunk := range r.GetOverrideList().Chunks() {
		maps.Copy(tiers, chunk.Summarize(summarizeOverrides).tiers)
	}
}

var tierSpec = newObjectSpec[TierLimit]("a limit, or a mapping with limit and burst", map[string]string{"limit": limitHint})

func readTiers(r *jsonReader) map[string]TierLimit {
	tiers := map[string]TierLimit{}
	r.readEntries("a mapping of tiers to limits, such as {pro: 1000}", func(name string) {
		r.inField(name, func() {
			if _, repeated := tiers[name]; repeated {
				r.fail("given twice: keep one")
			}
			tiers[name] = readTierLimit(r)
		})
	})
	return tiers
}

func readTierLimit(r *jsonReader) (tier TierLimit) {
	if r.decoder.Next() != jx.Object {
		return TierLimit{Limit: r.readInteger()}
	}
	r.readFields(tierSpec, func(name string) {
		if name == "limit" {
			tier.Limit = r.readInteger()
		} else {
			tier.Burst = readBurst(r)
		}
	})
	return tier
}

func (n *normalizer) normalizeTiers(r *Rule) map[string]TierLimit {
	if len(r.Tiers) == 0 || !n.validateCount(len(r.Tiers), MaxTiers, "entries") {
		return nil
	}
	for _, name := range r.ListTierNames() {
		if !n.validateText(name, MaxNameBytes) {
			continue
		}
		n.inField(name, func() {
			if name == "" || name != strings.TrimSpace(name) || strings.Contains(name, "*") {
				n.fail("a tier is one exact name, without * or surrounding spaces: the rule's own limit applies to all others")
			}
			n.validateLimitAndBurst(r.Tiers[name].Limit, r.Tiers[name].Burst, r.Algorithm)
		})
	}
	return maps.Clone(r.Tiers)
}

// validateBillingMonth rejects a counter that tenants with different anchors would share. r must have its defaults.
func (n *normalizer) validateBillingMonth(r *Rule) {
	impliesTenant := func(name string) bool { return name == AttrTenant || name == AttrKey || name == AttrUser }
	if r.Window == BillingMonth && !slices.ContainsFunc(r.Per, impliesTenant) {
		n.failField("window", "billing_month follows each tenant's anchor, so the rule must count per tenant, key or user: change scope, or use month")
	}
}

func (r *Rule) describeTiers() string {
	const maxListedTiers = 5
	if len(r.Tiers) > maxListedTiers {
		return "; " + formatThousands(int64(len(r.Tiers))) + " tiers set other limits"
	}
	var clauses []string
	for _, name := range r.ListTierNames() {
		clauses = append(clauses, "tier "+name+" gets "+formatThousands(r.Tiers[name].Limit))
	}
	if clauses == nil {
		return ""
	}
	return "; " + joinWords(clauses, "and")
}

func buildTiersSchema() schema {
	withBurst := newObjectSchema(map[string]schema{"limit": amountSchema, "burst": burstSchema}, "limit")
	return newMapSchema(schema{AnyOf: []schema{amountSchema, withBurst}}).
		withDescription("Other limits by tier, on the same counter. Overrides outrank them.")
}
