package protocol

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
)

// Aggregation says which attributes of its subjects a [RefusalRow] has lost. The values are stored.
type Aggregation int

// The aggregations, from the finest to the coarsest.
const (
	// BySubject keeps the tenant, user, key and address.
	BySubject Aggregation = iota
	// ByCounter keeps the tenant and the attributes that the rule counts by.
	ByCounter
	// ByTenant keeps the tenant.
	ByTenant
	// ByRule keeps no attribute.
	ByRule
)

// AttributeSet is a bit set of subject attributes. The values are stored.
type AttributeSet int

// The members of an [AttributeSet].
const (
	UserAttribute AttributeSet = 1 << iota
	KeyAttribute
	IPAttribute
	// FoldedAccount says that the rule compares users after rule.FoldAccount, and that the row's user has that form.
	FoldedAccount
)

// SelectAttributes returns the attributes that remain at aggregation a, for a rule that counts by counted.
func (a Aggregation) SelectAttributes(counted AttributeSet) AttributeSet {
	switch a {
	case BySubject:
		return UserAttribute | KeyAttribute | IPAttribute
	case ByCounter:
		return counted
	}
	return 0
}

// RefusalBudget holds a number of rows for each aggregation below [ByRule], which is unlimited.
type RefusalBudget [ByRule]int

// MaxRefusalRows bounds one rule's rows in one minute, at about 4 MB of database. Each aggregation has its own
// budget, so that a flood of addresses cannot displace a key or a tenant.
var MaxRefusalRows = RefusalBudget{2000, 2000, 5000}

// Take consumes one row of aggregation a, and reports whether there was one.
func (b *RefusalBudget) Take(a Aggregation) bool {
	if a >= ByRule {
		return true
	}
	b[a]--
	return b[a] >= 0
}

const (
	// MaxExampleBytes bounds [RefusalKey.Example]. A typical one has 350 bytes.
	MaxExampleBytes = 2048
	// MaxRefusalReportRows keeps a report with the longest names, fully escaped, within MaxWorkerMessageBytes.
	MaxRefusalReportRows = 1000
)

// RefusalKey describes the refusals of one subject, by one rule and for one reason, in one minute.
type RefusalKey struct {
	// Minute is the start of the minute, in Unix time.
	Minute int64  `json:"minute"`
	Rule   string `json:"rule"`
	Reason string `json:"reason"`
	Tenant string `json:"tenant,omitempty"`
	User   string `json:"user,omitempty"`
	// Key is a fingerprint, and IP is an IPv4 address or an IPv6 /64.
	Key         string      `json:"key,omitempty"`
	IP          string      `json:"ip,omitempty"`
	Aggregation Aggregation `json:"aggregation,omitempty"`
	// Counted holds the attributes that the rule counts by.
	Counted AttributeSet `json:"counted,omitempty"`
	// Example is the redacted [Sample] of the first refusal, as JSON, and Limit is the limit that it met.
	Example string `json:"example,omitempty"`
	Limit   int64  `json:"limit"`
}

// RefusalRow is a number of refusals.
type RefusalRow struct {
	RefusalKey
	Count int64 `json:"n"`
}

// Aggregate returns k without the attributes that aggregation drops.
func (k RefusalKey) Aggregate(aggregation Aggregation) RefusalKey {
	k.Aggregation = aggregation
	kept := aggregation.SelectAttributes(k.Counted)
	if kept&UserAttribute == 0 {
		k.User = ""
	}
	if kept&KeyAttribute == 0 {
		k.Key = ""
	}
	if kept&IPAttribute == 0 {
		k.IP = ""
	}
	if aggregation == ByRule {
		k.Tenant = ""
	}
	return k
}

// ComputeSubjectID identifies k among the rows of its rule and minute. The result is stored.
func (k *RefusalKey) ComputeSubjectID() int64 {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %q %q %q %q %q", k.Aggregation, k.Reason, k.Tenant, k.User, k.Key, k.IP))
	return int64(binary.BigEndian.Uint64(sum[:]))
}
