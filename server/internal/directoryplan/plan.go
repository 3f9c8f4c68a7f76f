// Package directoryplan turns requested writes of tenants and keys into validated changes. It does no I/O.
package directoryplan

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/limiter/directory"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

// maxAuditedRecords keeps an audit entry of a bulk write readable. Further records are only counted.
const maxAuditedRecords = 20

// Plan collects the changes of one write. Its errors are [rule.FieldErrors], unless a method says otherwise.
type Plan struct {
	Changes directory.Changes
	Outcome model.DirectoryOutcome

	base        *directory.Directory
	seenTenants map[string]bool
	seenKeys    map[directory.KeyID]bool
	// tiers has those of the tenants that were put, changed or not.
	tiers map[string]bool
	// auditTarget is the tenant of the first record, and auditDetails describes the first records.
	auditTarget  string
	auditDetails []string
}

// New returns an empty plan for base, which it does not modify.
func New(base *directory.Directory) *Plan {
	return &Plan{base: base, seenTenants: map[string]bool{}, seenKeys: map[directory.KeyID]bool{}, tiers: map[string]bool{}}
}

// CopyTenant returns a copy of the stored tenant, or a new one with only its ID.
func (p *Plan) CopyTenant(id string) directory.Tenant {
	if entry := p.base.FindTenant(id); entry != nil {
		return entry.Merge(&directory.Tenant{})
	}
	return directory.Tenant{ID: id}
}

// PutTenant creates or replaces a tenant.
func (p *Plan) PutTenant(tenant directory.Tenant) error {
	if err := tenant.Validate(); err != nil {
		return err
	}
	if p.seenTenants[tenant.ID] {
		return rule.FieldErrorf("id", "%q is given twice", tenant.ID)
	}
	p.seenTenants[tenant.ID] = true
	if tenant.Tier != "" {
		p.tiers[tenant.Tier] = true
	}
	switch stored := p.base.FindTenant(tenant.ID); {
	case stored == nil:
		p.Outcome.TenantsCreated++
		p.addAuditDetail(tenant.ID, "created %s", tenant)
	case stored.Equal(&tenant):
		return nil
	default:
		p.Outcome.TenantsUpdated++
		p.addAuditDetail(tenant.ID, "changed %s to %s", stored.Tenant, tenant)
	}
	p.Changes.Tenants = append(p.Changes.Tenants, tenant)
	return nil
}

// MergeTenant is [Plan.PutTenant] that keeps the stored value of each empty field.
func (p *Plan) MergeTenant(update directory.Tenant) error {
	stored := p.CopyTenant(update.ID)
	return p.PutTenant(stored.Merge(&update))
}

// DeleteTenant ignores an unknown tenant.
func (p *Plan) DeleteTenant(id string) error {
	if p.seenTenants[id] {
		return rule.FieldErrorf("id", "%.256q is given twice", id)
	}
	p.seenTenants[id] = true
	if stored := p.base.FindTenant(id); stored != nil {
		p.Outcome.TenantsDeleted++
		p.Changes.DeletedTenants = append(p.Changes.DeletedTenants, id)
		p.addAuditDetail(id, "deleted %s and its keys", stored.Tenant)
	}
	return nil
}

// CreateKey is [Plan.PutKey] that returns [model.ErrExists] for a key of another tenant.
func (p *Plan) CreateKey(newKey directory.NewKey) error {
	if err := p.PutKey(newKey); err != nil {
		return err
	}
	id := p.Changes.Keys[len(p.Changes.Keys)-1].ID
	if owner := p.base.FindKeyTenant(id); owner != "" && owner != newKey.Tenant {
		return fmt.Errorf("the key %w as %s, for tenant %q: delete it first", model.ErrExists, id, owner)
	}
	return nil
}

// PutKey registers or replaces a key, and creates its tenant if necessary.
func (p *Plan) PutKey(newKey directory.NewKey) error {
	key, err := p.base.ConvertKey(&newKey)
	if err != nil {
		return err
	}
	if p.seenKeys[key.ID] {
		return rule.FieldErrorf("key", "is given twice")
	}
	p.seenKeys[key.ID] = true
	if p.base.FindKeyTenant(key.ID) == "" {
		p.Outcome.KeysCreated++
	} else {
		p.Outcome.KeysReplaced++
	}
	p.Changes.Keys = append(p.Changes.Keys, key)
	p.Outcome.Keys = p.Changes.Keys
	p.addAuditDetail(key.Tenant, "registered %s", key)
	if p.base.FindTenant(key.Tenant) == nil && !p.seenTenants[key.Tenant] {
		return p.PutTenant(directory.Tenant{ID: key.Tenant})
	}
	return nil
}

// DeleteKey ignores an unknown key.
func (p *Plan) DeleteKey(idText string) error {
	var id directory.KeyID
	if err := id.UnmarshalText([]byte(idText)); err != nil {
		return rule.FieldErrorf("id", "%v", err)
	}
	if p.seenKeys[id] {
		return rule.FieldErrorf("id", "is given twice")
	}
	p.seenKeys[id] = true
	if owner := p.base.FindKeyTenant(id); owner != "" {
		p.Outcome.KeysDeleted++
		p.Changes.DeletedKeys = append(p.Changes.DeletedKeys, id)
		p.addAuditDetail(owner, "deleted %s", directory.Key{ID: id, Tenant: owner})
	}
	return nil
}

// ValidateSize rejects a plan that grows the directory beyond its limits.
func (p *Plan) ValidateSize() error {
	if count := p.base.CountTenants() + p.Outcome.TenantsCreated - p.Outcome.TenantsDeleted; count > directory.MaxTenants {
		return rule.FieldErrorf("tenants", "the directory would have %d, and the maximum is %d", count, directory.MaxTenants)
	}
	if count := p.base.CountKeys() + p.Outcome.KeysCreated - p.Outcome.KeysDeleted; count > directory.MaxKeys {
		return rule.FieldErrorf("keys", "the directory would have %d, and the maximum is %d", count, directory.MaxKeys)
	}
	return nil
}

// CollectWarnings returns at most [rule.MaxErrors] warnings, one for each written tier that rules name only in another
// letter case. A tier that they don't name at all is usual: it gets each rule's own limit.
func (p *Plan) CollectWarnings(rules []rule.Rule) (warnings []string) {
	if len(p.tiers) == 0 {
		return nil
	}
	isNamed := map[string]bool{}
	for i := range rules {
		rules[i].AddNamedTiers(isNamed)
	}
	spellings := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(isNamed)) {
		spellings[strings.ToLower(name)] = name
	}
	for _, tier := range slices.Sorted(maps.Keys(p.tiers)) {
		if spelling := spellings[strings.ToLower(tier)]; spelling != "" && !isNamed[tier] && len(warnings) < rule.MaxErrors {
			warnings = append(warnings, fmt.Sprintf("tier: no rule names %q, and tiers are case-sensitive: did you mean %q?", tier, spelling))
		}
	}
	return warnings
}

// addAuditDetail formats records as JSON.
func (p *Plan) addAuditDetail(tenant, format string, records ...any) {
	if len(p.auditDetails) == 0 {
		p.auditTarget = tenant
	} else if p.auditTarget != tenant {
		p.auditTarget = "several tenants"
	}
	if len(p.auditDetails) == maxAuditedRecords {
		return
	}
	texts := make([]any, len(records))
	for i, record := range records {
		texts[i], _ = json.Marshal(record) // a validated record always encodes
	}
	p.auditDetails = append(p.auditDetails, fmt.Sprintf(format, texts...))
}

// BuildAuditEvent describes the plan's changes.
func (p *Plan) BuildAuditEvent(action string) model.AuditEvent {
	detail := strings.Join(p.auditDetails, "; ")
	if p.Changes.CountRecords() > len(p.auditDetails) {
		detail = p.Outcome.Describe() + ". The first: " + detail
	}
	return model.AuditEvent{Action: action, Target: p.auditTarget, Detail: detail}
}
