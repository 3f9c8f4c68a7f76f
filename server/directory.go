package server

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/directory"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/fleet"
	"github.com/weir-limiter/weir/server/internal/dbhealth"
	"github.com/weir-limiter/weir/server/model"
)

// getLatestDirectory includes the writes of other servers. Without the database it returns the last known directory.
func (s *Service) getLatestDirectory(ctx context.Context) *directory.Directory {
	if !s.health.IsDown() {
		ctx, cancel := context.WithTimeout(ctx, dbhealth.ReadTimeout)
		defer cancel()
		_ = s.hub.Directory().Refresh(ctx) // followChanges logs a failure
	}
	return s.hub.Directory().Current().Directory
}

func newTenantNotFoundError(id string) error {
	return fmt.Errorf("tenant %.256q: %w", id, model.ErrNotFound)
}

// GetTenant returns one tenant of the directory.
func (s *Service) GetTenant(ctx context.Context, principal auth.Principal, id string) (directory.Tenant, error) {
	if err := principal.RequireRole(model.RoleTenantReader); err != nil {
		return directory.Tenant{}, err
	}
	entry := s.getLatestDirectory(ctx).FindTenant(id)
	if entry == nil {
		return directory.Tenant{}, newTenantNotFoundError(id)
	}
	return entry.Tenant, nil
}

// ListTenants returns one page of the selected tenants.
func (s *Service) ListTenants(ctx context.Context, principal auth.Principal, query model.TenantQuery) (model.TenantPage, error) {
	if err := principal.RequireRole(model.RoleTenantReader); err != nil {
		return model.TenantPage{}, err
	}
	query.Search = strings.TrimSpace(query.Search)
	query.Tier = strings.TrimSpace(query.Tier)
	query.Limit = clampPageSize(query.Limit)
	return s.store.ListTenants(ctx, query)
}

// ListKeys returns one page of the selected keys.
func (s *Service) ListKeys(ctx context.Context, principal auth.Principal, query model.KeyQuery) (model.KeyPage, error) {
	if err := principal.RequireRole(model.RoleTenantReader); err != nil {
		return model.KeyPage{}, err
	}
	query.Limit = clampPageSize(query.Limit)
	return s.store.ListKeys(ctx, query)
}

// GetTenantQuotas returns a tenant's quotas across the fleet. An empty tier is taken from the directory. A tenant
// outside the directory is found only if tier is set or it has usage.
func (s *Service) GetTenantQuotas(ctx context.Context, principal auth.Principal, id, tier string) (model.QuotaList, error) {
	if err := principal.RequireRole(model.RoleTenantReader); err != nil {
		return model.QuotaList{}, err
	}
	isKnown := tier != "" || s.getLatestDirectory(ctx).FindTenant(id) != nil
	quotas, err := s.hub.Quotas().GetQuotas(ctx, id, tier)
	if err == nil && !isKnown && !slices.ContainsFunc(quotas, func(quota limiter.Quota) bool { return quota.Used > 0 }) {
		err = newTenantNotFoundError(id)
	}
	return model.QuotaList{Quotas: quotas}, err
}

// ListQuotas returns one page of the quotas with a window of an hour or more, the most used first.
func (s *Service) ListQuotas(ctx context.Context, principal auth.Principal, query model.QuotaQuery) (model.QuotaPage, error) {
	if err := principal.RequireRole(model.RoleTenantReader); err != nil {
		return model.QuotaPage{}, err
	}
	query.Limit = clampPageSize(query.Limit)
	return s.hub.Quotas().ListQuotas(ctx, query)
}

// ReadLongQuotas is [Service.ListQuotas] for the given tenants, whatever they have used.
func (s *Service) ReadLongQuotas(ctx context.Context, principal auth.Principal, tenants []string) ([]model.TenantQuota, error) {
	if err := principal.RequireRole(model.RoleTenantReader); err != nil {
		return nil, err
	}
	return s.hub.Quotas().ReadLongQuotas(ctx, tenants)
}

// Usage returns the part of the fleet's view that a provisioner may read too.
func (s *Service) Usage(principal auth.Principal) (fleet.UsageView, error) {
	if principal.Role == model.RoleProvisioner {
		principal.Role = model.RoleViewer // only for this view, which the result's type narrows
	}
	return s.GetTrafficView(principal)
}
