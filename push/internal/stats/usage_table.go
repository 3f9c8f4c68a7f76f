package stats

import (
	"hash/maphash"

	"github.com/weir-limiter/weir/internal/flatmap"
	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/timeslice"
)

// The seeds differ, so that the XOR of the hashes differs when a tenant and a rule swap names.
var tenantSeed, ruleSeed = maphash.MakeSeed(), maphash.MakeSeed()

const (
	// minShrinkEntries keeps a table of up to 64 KiB from being freed.
	minShrinkEntries = 256
	// maxCachedEntries is the size at which the slots, 64 KiB at half load, outgrow a level 1 cache.
	maxCachedEntries = 2048
	// shrinkFactor is far above the 2 to 4 slots per entry of a full table, so that varying load does not reallocate.
	shrinkFactor = 16
)

// usageTable sums cost by tenant and rule. Adding to an existing entry touches one slot of a pointer-free
// hash table, and a tenant's name is copied once. Entries are identified by a randomly seeded 64-bit hash.
// The zero value is empty.
type usageTable struct {
	costs   flatmap.Map[int64]
	entries []usageEntry
	// tenantNames concatenates the tenants of entries.
	tenantNames []byte

	// batch holds additions to a large table, and batchTenantNames concatenates their tenants.
	batch            []batchedCost
	batchTenantNames []byte
}

type usageEntry struct {
	hash   uint64
	ruleID string
	// tenantEnd is the offset at which the tenant's name ends. It starts where the previous one ends.
	tenantEnd int
}

type batchedCost struct {
	usageEntry
	cost int64
}

func hashTenant(tenant string) uint64 {
	if tenant == "" {
		return 0
	}
	return maphash.String(tenantSeed, tenant)
}

// addCost adds cost to the entry of tenant and ruleID. hash is the XOR of their hashes.
func (t *usageTable) addCost(hash uint64, tenant, ruleID string, cost int64) {
	if len(t.entries) < maxCachedEntries {
		if !t.addToSlot(hash, cost) {
			t.tenantNames = append(t.tenantNames, tenant...)
			t.appendEntry(hash, ruleID)
		}
		return
	}
	t.batchTenantNames = append(t.batchTenantNames, tenant...)
	t.batch = append(t.batch, batchedCost{usageEntry{hash, ruleID, len(t.batchTenantNames)}, cost})
	if len(t.batch) == prefetchBatchSize {
		t.flushBatch()
	}
}

// flushBatch first reads the slots of the whole batch. In a large table each read is a cache miss, and
// independent misses overlap.
func (t *usageTable) flushBatch() {
	for i := range t.batch {
		t.costs.Prefetch(t.batch[i].hash)
	}
	tenantStart := 0
	for i := range t.batch {
		item := &t.batch[i]
		if !t.addToSlot(item.hash, item.cost) {
			t.tenantNames = append(t.tenantNames, t.batchTenantNames[tenantStart:item.tenantEnd]...)
			t.appendEntry(item.hash, item.ruleID)
		}
		tenantStart = item.tenantEnd
	}
	t.batch = t.batch[:0]
	t.batchTenantNames = t.batchTenantNames[:0]
}

// addToSlot reports whether the slot was in use. If not, the caller appends the tenant's name and then the entry.
func (t *usageTable) addToSlot(hash uint64, cost int64) (existed bool) {
	total, existed := t.costs.FindOrInsert(hash)
	*total = protocol.AddCost(*total, cost)
	return existed
}

func (t *usageTable) appendEntry(hash uint64, ruleID string) {
	t.entries = append(t.entries, usageEntry{hash, ruleID, len(t.tenantNames)})
}

// drain appends a row for each entry and empties the table. It frees the memory of a mostly unused table.
func (t *usageTable) drain(rows []protocol.UsageRow, hour int64) []protocol.UsageRow {
	t.flushBatch()
	tenantStart := 0
	job := timeslice.Start()
	for _, entry := range t.entries {
		job.Step()
		tenant := protocol.StorableName(string(t.tenantNames[tenantStart:entry.tenantEnd]))
		rows = append(rows, protocol.UsageRow{Hour: hour, Tenant: tenant, Rule: entry.ruleID, Cost: *t.costs.Find(entry.hash)})
		tenantStart = entry.tenantEnd
	}
	if t.costs.SlotCount() > shrinkFactor*max(len(t.entries), minShrinkEntries) {
		*t = usageTable{}
	}
	t.costs.Clear()
	t.entries = t.entries[:0]
	t.tenantNames = t.tenantNames[:0]
	return rows
}
