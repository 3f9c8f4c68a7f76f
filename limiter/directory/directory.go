// Package directory maps API keys to tenants, and tenants to their tier, billing anchor and attributes. A limiter
// with a directory completes each request from it, so a client needs to send only its key.
package directory

import (
	"crypto/sha256"
	"hash/maphash"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/weir-limiter/weir/rule"
)

// A write copies one shard. With 4,096 of them, a shard holds about 250 of a million keys, or 12 KB.
const (
	shardBits  = 12
	shardCount = 1 << shardBits
)

// Directory holds tenants and keys in memory. It is safe for concurrent use. A lookup takes no lock and does not
// allocate, because each shard is immutable and a write replaces it.
type Directory struct {
	secret, keySecret rule.Secret
	seed              maphash.Seed

	tenants               [shardCount]atomic.Pointer[map[string]*Entry]
	keys                  [shardCount]atomic.Pointer[keyShard]
	tenantCount, keyCount atomic.Int64

	writeMu sync.Mutex
}

// Entry is a tenant in the form that a check reads. It is immutable.
type Entry struct {
	Tenant
	AnchorDay int
	// SortedAttributes is Attributes, sorted by name.
	SortedAttributes []rule.Attribute
}

// New returns an empty directory. Key IDs derive from secret; without a control plane, use [rule.NewSecret].
func New(secret rule.Secret) *Directory {
	return &Directory{secret: secret, keySecret: secret.Derive("directory"), seed: maphash.MakeSeed()}
}

// Secret returns the secret that was passed to [New].
func (d *Directory) Secret() rule.Secret { return d.secret }

// CountTenants returns the number of tenants.
func (d *Directory) CountTenants() int { return int(d.tenantCount.Load()) }

// CountKeys returns the number of keys, expired ones included.
func (d *Directory) CountKeys() int { return int(d.keyCount.Load()) }

// ComputeKeyID returns the ID that key has in d, whether or not it is registered.
func (d *Directory) ComputeKeyID(key string) KeyID {
	sum := sha256.Sum256(unsafe.Slice(unsafe.StringData(key), len(key)))
	return computeKeyID(&d.keySecret, &sum)
}

// ConvertKey validates k and returns its stored form. It does not add it to d.
func (d *Directory) ConvertKey(k *NewKey) (Key, error) {
	if err := k.Validate(); err != nil {
		return Key{}, err
	}
	sum, _ := k.computeSum()
	return Key{ID: computeKeyID(&d.keySecret, &sum), Tenant: k.Tenant, User: k.User, Name: k.Name, Expires: truncateTime(k.Expires)}, nil
}

// FindTenant returns the tenant with that ID, or nil. A nil directory has no tenants.
func (d *Directory) FindTenant(id string) *Entry {
	if d == nil || id == "" || d.tenantCount.Load() == 0 {
		return nil
	}
	if shard := d.tenants[d.getTenantShardIndex(id)].Load(); shard != nil {
		return (*shard)[id]
	}
	return nil
}

// GetAnchorDay returns the day on which a tenant's billing months start. It is 1 for an unknown tenant.
func (d *Directory) GetAnchorDay(tenant string) int {
	if entry := d.FindTenant(tenant); entry != nil {
		return entry.AnchorDay
	}
	return 1
}

// FindOwner returns the tenant and user of a key. Both are empty if it is unknown, or has expired at nowMicros.
func (d *Directory) FindOwner(key string, nowMicros int64) (tenant, user string) {
	if key == "" || d.keyCount.Load() == 0 {
		return "", ""
	}
	id := d.ComputeKeyID(key)
	shard := d.keys[id.getShardIndex()].Load()
	entry := shard.findEntry(id)
	if entry == nil || entry.expiresAt != 0 && nowMicros >= entry.expiresAt {
		return "", ""
	}
	return shard.getOwner(entry)
}

// FindKeyTenant returns the tenant of a key, even of an expired one, or "" if it is not registered.
func (d *Directory) FindKeyTenant(id KeyID) string {
	shard := d.keys[id.getShardIndex()].Load()
	entry := shard.findEntry(id)
	if entry == nil {
		return ""
	}
	tenant, _ := shard.getOwner(entry)
	return tenant
}

func (d *Directory) getTenantShardIndex(id string) uint64 {
	return maphash.String(d.seed, id) % shardCount
}

// Add validates records and writes them to d. On an error d is unchanged.
func (d *Directory) Add(records Records) error {
	changes := Changes{Tenants: records.Tenants, Keys: make([]Key, len(records.Keys))}
	for i := range records.Tenants {
		if err := records.Tenants[i].Validate(); err != nil {
			return PrefixFields(err, "tenants", i)
		}
	}
	for i := range records.Keys {
		key, err := d.ConvertKey(&records.Keys[i])
		if err != nil {
			return PrefixFields(err, "keys", i)
		}
		changes.Keys[i] = key
	}
	d.Apply(&changes)
	return nil
}

// Apply writes valid changes. It takes time in proportion to the shards that they touch. A concurrent lookup may see
// a part of them, but never a new key before its tenant. Deleting a tenant does not delete its keys.
func (d *Directory) Apply(changes *Changes) {
	d.writeMu.Lock()
	defer d.writeMu.Unlock()
	d.writeTenantsLocked(changes.Tenants, nil)
	d.writeKeysLocked(changes.Keys, changes.DeletedKeys)
	d.writeTenantsLocked(nil, changes.DeletedTenants)
}

func (d *Directory) writeTenantsLocked(tenants []Tenant, deletedIDs []string) {
	copies := map[uint64]map[string]*Entry{}
	copyShard := func(id string) map[string]*Entry {
		index := d.getTenantShardIndex(id)
		if copies[index] == nil {
			copies[index] = map[string]*Entry{}
			if shard := d.tenants[index].Load(); shard != nil {
				maps.Copy(copies[index], *shard)
			}
		}
		return copies[index]
	}
	for i := range tenants {
		copyShard(tenants[i].ID)[tenants[i].ID] = newEntry(&tenants[i])
	}
	for _, id := range deletedIDs {
		delete(copyShard(id), id)
	}
	for index, shard := range copies {
		addedCount := len(shard)
		if previous := d.tenants[index].Swap(&shard); previous != nil {
			addedCount -= len(*previous)
		}
		d.tenantCount.Add(int64(addedCount))
	}
}

func newEntry(tenant *Tenant) *Entry {
	entry := &Entry{Tenant: *tenant, AnchorDay: tenant.GetAnchorDay()}
	entry.Attributes = maps.Clone(tenant.Attributes)
	for _, name := range slices.Sorted(maps.Keys(tenant.Attributes)) {
		entry.SortedAttributes = append(entry.SortedAttributes, rule.Attribute{Name: name, Value: tenant.Attributes[name]})
	}
	return entry
}

// Tenants iterates over the tenants in no particular order. It may see any part of a concurrent write.
func (d *Directory) Tenants() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for i := range d.tenants {
			shard := d.tenants[i].Load()
			if shard == nil {
				continue
			}
			for _, entry := range *shard {
				if !yield(entry) {
					return
				}
			}
		}
	}
}

// Pages iterates over d's content, without the names of keys, as writes of at most pageSize records. It may see any
// part of a concurrent write, so apply that write again afterwards.
func (d *Directory) Pages(pageSize int) iter.Seq[*Changes] {
	return func(yield func(*Changes) bool) {
		page := &Changes{}
		yieldIfFull := func() bool {
			if page.CountRecords() < pageSize {
				return true
			}
			full := page
			page = &Changes{}
			return yield(full)
		}
		for entry := range d.Tenants() {
			page.Tenants = append(page.Tenants, entry.Tenant)
			if !yieldIfFull() {
				return
			}
		}
		for i := range d.keys {
			for _, key := range d.keys[i].Load().listKeys() {
				page.Keys = append(page.Keys, key)
				if !yieldIfFull() {
					return
				}
			}
		}
		if page.CountRecords() > 0 {
			yield(page)
		}
	}
}
