package ruleset

import (
	"fmt"
	"net/netip"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/bans"
	"github.com/weir-limiter/weir/rule"
)

// maxSubjectLength, in characters, holds an email address and a tenant. It bounds a ban, a ticket and a usage row.
const maxSubjectLength = 200

// DescribeSubject returns the attributes that identify subject's counter, such as "tenant=acme user=pat".
func (r *Rule) DescribeSubject(subject *rule.Subject) string {
	match := describeFields(subject, r.Per)
	if r.isWithinTenant && subject.Tenant != "" {
		match[rule.AttrTenant] = rule.Values{subject.Tenant}
	}
	return fmt.Sprintf("%.*s", maxSubjectLength, match)
}

// DescribeUsageAttributes returns the attributes by which a tenant's usage under r can be split, such as "model=large".
// It returns "" for a rule without a unit, whose usage is kept only by tenant.
func (r *Rule) DescribeUsageAttributes(subject *rule.Subject) string {
	if !r.HasUnit() || len(r.Per) == 0 || len(r.Per) == 1 && r.isPerTenant {
		return ""
	}
	match := describeFields(subject, r.Per)
	delete(match, rule.AttrTenant)
	return fmt.Sprintf("%.*s", maxSubjectLength, match)
}

// describeFields gives a credential as its fingerprint, and an address as the client that it counts for.
func describeFields(subject *rule.Subject, fields []rule.Field) rule.Match {
	match := rule.Match{}
	for _, field := range fields {
		value := subject.Value(field)
		if field.IsCredential() {
			digest, _ := subject.Digest(field)
			value = digest.Fingerprint()
		} else if address, err := netip.ParseAddr(value); err == nil && field.Name() == rule.AttrIP {
			value = rule.FormatClient(address)
		}
		match[field.Name()] = rule.Values{value}
	}
	return match
}

func compileBan(ban *rule.Ban) *bans.Policy {
	durations, resetAfter := ban.ParseDurations()
	policy := &bans.Policy{ResetAfter: algorithm.MicrosOf(resetAfter)}
	for _, duration := range durations {
		policy.Durations = append(policy.Durations, algorithm.MicrosOf(duration))
	}
	return policy
}
