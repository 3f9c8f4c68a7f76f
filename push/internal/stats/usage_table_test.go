package stats

import (
	"strconv"
	"testing"
)

func TestUsageTable_BatchedCostsAreExact(t *testing.T) {
	const tenantCount, repetitions = 3*maxCachedEntries + 7, 3
	table := &usageTable{}
	for i := range repetitions * tenantCount {
		tenant := strconv.Itoa(i % tenantCount)
		table.addCost(hashTenant(tenant), tenant, "plan", int64(i%tenantCount))
	}
	rows := table.drain(nil, 0)
	for _, row := range rows {
		number, _ := strconv.ParseInt(row.Tenant, 10, 64)
		if row.Cost != repetitions*number {
			t.Fatalf("cost of tenant %s = %d, expected %d", row.Tenant, row.Cost, repetitions*number)
		}
	}
	if len(rows) != tenantCount {
		t.Errorf("rows = %d, expected %d", len(rows), tenantCount)
	}
}
