package model

import (
	"fmt"
	"slices"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/directory"
)

// MaxDirectoryBatch is the maximum number of tenants, of keys and of deletions in one write. A write of that size
// holds the database's write lock for a few seconds.
const MaxDirectoryBatch = 100_000

// TenantQuery selects a page of tenants. Search is a case-insensitive substring of the id.
type TenantQuery struct {
	Search, Tier  string
	Limit, Offset int
}

// TenantPage is one page of tenants, ordered by id.
type TenantPage struct {
	Tenants []directory.Tenant `json:"tenants" nullable:"false"`
	Total   int                `json:"total" doc:"The number of tenants on all pages."`
}

// KeyQuery selects a page of keys. An empty Tenant selects all.
type KeyQuery struct {
	Tenant        string
	Limit, Offset int
}

// KeyPage is one page of keys, ordered by tenant and id.
type KeyPage struct {
	Keys []directory.Key `json:"keys" nullable:"false"`
	More bool            `json:"more" doc:"Whether another page follows."`
}

// TenantBatch replaces and deletes tenants in one transaction.
type TenantBatch struct {
	Tenants []directory.Tenant `json:"tenants,omitempty"`
	Delete  []string           `json:"delete,omitempty" doc:"The ids to delete, with their keys. Unknown ones are ignored."`
}

// KeyBatch registers and deletes keys in one transaction.
type KeyBatch struct {
	Keys   []directory.NewKey `json:"keys,omitempty" doc:"A key that is already registered is replaced."`
	Delete []string           `json:"delete,omitempty" doc:"The ids to delete. Unknown ones are ignored."`
}

// DirectoryOutcome is the effect of a write to the directory.
type DirectoryOutcome struct {
	DryRun         bool            `json:"dry_run,omitempty"`
	TenantsCreated int             `json:"tenants_created"`
	TenantsUpdated int             `json:"tenants_updated"`
	TenantsDeleted int             `json:"tenants_deleted"`
	KeysCreated    int             `json:"keys_created"`
	KeysReplaced   int             `json:"keys_replaced"`
	KeysDeleted    int             `json:"keys_deleted" doc:"Without the keys of deleted tenants."`
	Keys           []directory.Key `json:"keys,omitempty" doc:"The keys of a PATCH, in its order."`
	Warnings       []string        `json:"warnings,omitempty" doc:"Probable mistakes, such as a tier that the rules name only in another letter case."`
}

// Describe summarizes the counts in one line.
func (o *DirectoryOutcome) Describe() string {
	return fmt.Sprintf("tenants: %d created, %d updated, %d deleted; keys: %d created, %d replaced, %d deleted",
		o.TenantsCreated, o.TenantsUpdated, o.TenantsDeleted, o.KeysCreated, o.KeysReplaced, o.KeysDeleted)
}

// TenantQuota is the state of one tenant under one rule, across the fleet.
type TenantQuota struct {
	Tenant string `json:"tenant"`
	limiter.Quota
}

// QuotaList is the state of one tenant under every rule that has one counter per tenant.
type QuotaList struct {
	Quotas []limiter.Quota `json:"quotas" nullable:"false"`
}

// QuotaQuery selects a page of the quotas that are used to at least MinUsedPercent.
type QuotaQuery struct {
	MinUsedPercent float64
	Limit, Offset  int
}

// QuotaPage is one page of quotas, the most used first.
type QuotaPage struct {
	Quotas   []TenantQuota `json:"quotas" nullable:"false"`
	More     bool          `json:"more" doc:"Whether another page follows."`
	Complete bool          `json:"complete" doc:"False if too many tenants might qualify to read them all: raise min_used_percent."`
}

// MergeQuotas adds part to total, and combines the two quotas of a rule that both have.
func MergeQuotas(total, part []limiter.Quota, combine func(a, b limiter.Quota) limiter.Quota) []limiter.Quota {
	for _, quota := range part {
		if index := slices.IndexFunc(total, func(q limiter.Quota) bool { return q.Rule == quota.Rule }); index >= 0 {
			total[index] = combine(total[index], quota)
		} else {
			total = append(total, quota)
		}
	}
	return total
}

// SelectMoreUsed returns the quota with the higher usage, and a for a tie unless it is degraded.
func SelectMoreUsed(a, b limiter.Quota) limiter.Quota {
	if b.Used > a.Used || b.Used == a.Used && a.Degraded {
		return b
	}
	return a
}
