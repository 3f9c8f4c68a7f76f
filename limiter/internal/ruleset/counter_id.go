package ruleset

import (
	"time"

	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/rule"
)

// Counter IDs are stored in Redis and in snapshots. A change to any function in this file resets every counter.

// TenantField is the attribute "tenant".
var TenantField = rule.ResolveField(rule.AttrTenant)

// ComputeCounterID returns the ID of subject's counter, or else the attribute that subject lacks. All counters of
// one tenant get the same hash tag, so that one script can decide them on a Cluster.
func (r *Rule) ComputeCounterID(subject *rule.Subject) (id hashtable.ID, missing *rule.Field) {
	sum := r.salt
	for i := range r.Per {
		digest, isPresent := r.Matcher.DigestField(subject, r.Per[i])
		if !isPresent {
			return id, &r.Per[i]
		}
		sum = combineDigests(sum, digest)
	}
	tagHash := sum.Lo
	if r.isPerTenant || r.isWithinTenant {
		if tenant, isPresent := subject.Digest(TenantField); isPresent {
			tagHash = tenant.Lo
			if r.isWithinTenant {
				sum = combineDigests(sum, tenant)
			}
		}
	}
	return newID(sum.Hi, tagHash), nil
}

// ComputeCounterID returns the ID of the counter that v applies to, given the subject's.
func (v *LimitVariant) ComputeCounterID(subjectID hashtable.ID) hashtable.ID {
	if v.bucketSalt == 0 {
		return subjectID
	}
	sum := combineDigests(rule.Digest{Hi: subjectID.Key}, rule.Digest{Hi: v.bucketSalt})
	return newID(sum.Hi, uint64(subjectID.HashTag))
}

// ComputeAdHocID returns the ID of the counter of an ad hoc limit.
func (set *Set) ComputeAdHocID(counterName string, window time.Duration) hashtable.ID {
	sum := combineDigests(set.AdHoc.salt, set.Secret.Digest(counterName))
	sum = combineDigests(sum, rule.Digest{Hi: uint64(window)})
	return newID(sum.Hi, sum.Lo)
}

// ComputeSubcounterID returns the ID of a subcounter. Index 0 is the counter itself, and each has its own hash tag.
func ComputeSubcounterID(id hashtable.ID, index int) hashtable.ID {
	if index == 0 {
		return id
	}
	sum := combineDigests(rule.Digest{Hi: id.Key}, rule.Digest{Hi: uint64(index)})
	return newID(sum.Hi, uint64(id.HashTag)+uint64(index))
}

// combineDigests is order-dependent and bijective in each argument. The inputs are keyed hashes, so that suffices.
func combineDigests(sum, next rule.Digest) rule.Digest {
	const oddMultiplier = 0x9e3779b97f4a7c15
	hi := (sum.Hi ^ next.Hi) * oddMultiplier
	lo := (sum.Lo ^ next.Lo) * oddMultiplier
	return rule.Digest{Hi: hi ^ hi>>32, Lo: lo ^ lo>>32}
}

func newID(key, tagHash uint64) hashtable.ID {
	return hashtable.ID{Key: max(key, 1), HashTag: uint16(tagHash % hashtable.HashTagCount)}
}
