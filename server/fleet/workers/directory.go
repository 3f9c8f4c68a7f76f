package workers

import (
	"context"
	"crypto/rand"
	"slices"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/server/fleet/eventlog"
	"github.com/weir-limiter/weir/server/model"
)

const noDirectoryWarning = "this release does not receive tenants and keys, so it finds no tenant for a key: upgrade it"

// lacksWorkersDirectory reports whether a worker has a later directory than this server can read now. If the database
// answers and is still behind, it was restored, and the worker gets its directory.
func (r *Registry) lacksWorkersDirectory(ctx context.Context, version *protocol.DirectoryVersion) bool {
	if version == nil || version.Number <= r.config.Directory.Current().Version.Number {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, revisionQueryTimeout)
	defer cancel()
	return r.config.Directory.Refresh(ctx) != nil
}

// sendDirectory is called only by conn's writer.
func (r *Registry) sendDirectory(conn *workerConn) error {
	current := r.config.Directory.Current()
	if conn.sentDirectory == nil {
		conn.lacksDirectory.Store(current.Directory.CountTenants() > 0)
		return nil
	}
	base := *conn.sentDirectory
	conn.sentDirectory = &current.Version
	return current.SendTo(conn.socket, base)
}

// WaitForDirectory returns when ctx is done or this server's workers have applied the directory write with that
// number. It does not wait for workers that were already behind the previous write.
func (r *Registry) WaitForDirectory(ctx context.Context, number int64) {
	isUpdating := func(conn *workerConn) bool { return conn.directoryNumber.Load() == number-1 }
	pollUntil(ctx, func() bool { return !slices.ContainsFunc(r.listConns(), isUpdating) })
}

// ReadTenantQuotas returns, for each region, the quotas of each of at most [protocol.MaxQuotaTenants] tenants. Its
// error is as for [Dispatcher.Explain].
func (d *Dispatcher) ReadTenantQuotas(ctx context.Context, tenants []string, tier string) (map[string][][]limiter.Quota, error) {
	command := &protocol.Command{ID: rand.Text(), QuotaTenants: tenants, Request: limiter.Request{Tier: tier}, MinRevision: d.getLatestRevision(ctx)}
	result := d.broadcastCommand(ctx, command, false)
	for region, quotas := range result.QuotasByRegion {
		if len(quotas) != len(tenants) {
			delete(result.QuotasByRegion, region)
		}
	}
	switch {
	case len(result.QuotasByRegion) == 0 && result.Failure != nil:
		return nil, result.Failure.Err()
	case len(result.QuotasByRegion) == 0:
		return nil, ErrNoWorkers
	}
	if len(result.QuotasByRegion) < len(d.registry.ListRegions()) {
		markDegraded(result.QuotasByRegion)
	}
	return result.QuotasByRegion, nil
}

// markDegraded says that the usage of a region is missing.
func markDegraded(quotasByRegion map[string][][]limiter.Quota) {
	for _, tenantQuotas := range quotasByRegion {
		for _, quotas := range tenantQuotas {
			for i := range quotas {
				quotas[i].Degraded = true
			}
		}
	}
}

// mergeTenantQuotas keeps the highest usage that a worker of each region has read.
func mergeTenantQuotas(total, part *eventlog.CombinedResult) {
	for region, quotas := range part.QuotasByRegion {
		if total.QuotasByRegion == nil {
			total.QuotasByRegion = map[string][][]limiter.Quota{}
		}
		merged := total.QuotasByRegion[region]
		if merged == nil {
			merged = make([][]limiter.Quota, len(quotas))
			total.QuotasByRegion[region] = merged
		}
		for i := range min(len(merged), len(quotas)) {
			merged[i] = model.MergeQuotas(merged[i], quotas[i], model.SelectMoreUsed)
		}
	}
}
