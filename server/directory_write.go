package server

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir-limiter/weir/limiter/directory"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/internal/directoryplan"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

// writeDirectory commits the plan that build makes of the latest directory, unless that is empty or dryRun is set.
// It calls build again if another server wrote first.
func (s *Service) writeDirectory(ctx context.Context, principal auth.Principal, action string, dryRun bool, build func(*directoryplan.Plan) error) (model.DirectoryOutcome, error) {
	if err := principal.RequireRole(model.RoleProvisioner); err != nil {
		return model.DirectoryOutcome{}, err
	}
	var plan *directoryplan.Plan
	var writtenNumber int64
	mirror := s.hub.Directory()
	tryWrite := func(ctx context.Context) error {
		if err := mirror.Refresh(ctx); err != nil {
			return err
		}
		base := mirror.Current()
		plan = directoryplan.New(base.Directory)
		if err := build(plan); err != nil {
			return err
		}
		if err := plan.ValidateSize(); err != nil || dryRun || plan.Changes.CountRecords() == 0 {
			return err
		}
		if err := s.store.WriteDirectory(ctx, principal.Actor(), plan.BuildAuditEvent(action), base.Version, plan.Changes); err != nil {
			return err
		}
		writtenNumber = base.Version.Number + 1
		_ = mirror.Refresh(ctx) // the write is stored, and followChanges retries
		return nil
	}
	err := s.health.RunWrite(ctx, func(ctx context.Context) error {
		if err := s.directoryWriteLock.Acquire(ctx, 1); err != nil {
			return err
		}
		defer s.directoryWriteLock.Release(1)
		for {
			if err := tryWrite(ctx); !errors.Is(err, store.ErrDirectoryChanged) {
				return err
			}
		}
	})
	if err != nil {
		return model.DirectoryOutcome{}, err
	}
	if writtenNumber > 0 {
		ctx, cancel := context.WithTimeout(ctx, s.rolloutTimeout)
		defer cancel()
		s.hub.WaitForDirectory(ctx, writtenNumber)
	}
	plan.Outcome.DryRun = dryRun
	plan.Outcome.Warnings = plan.CollectWarnings(s.rules.Current().Rules)
	return plan.Outcome, nil
}

// PutTenant creates or replaces a tenant.
func (s *Service) PutTenant(ctx context.Context, principal auth.Principal, tenant directory.Tenant) (model.DirectoryOutcome, error) {
	return s.writeDirectory(ctx, principal, "tenant.put", false, func(plan *directoryplan.Plan) error { return plan.PutTenant(tenant) })
}

// UpdateTenant creates or replaces a tenant with what update makes of the stored one, atomically.
func (s *Service) UpdateTenant(ctx context.Context, principal auth.Principal, id string, update func(*directory.Tenant)) (model.DirectoryOutcome, error) {
	return s.writeDirectory(ctx, principal, "tenant.put", false, func(plan *directoryplan.Plan) error {
		tenant := plan.CopyTenant(id)
		update(&tenant)
		return plan.PutTenant(tenant)
	})
}

// DeleteTenant deletes a tenant and its keys. Its counters and usage stay.
func (s *Service) DeleteTenant(ctx context.Context, principal auth.Principal, id string) error {
	outcome, err := s.writeDirectory(ctx, principal, "tenant.delete", false, func(plan *directoryplan.Plan) error { return plan.DeleteTenant(id) })
	if err == nil && outcome.TenantsDeleted == 0 {
		return newTenantNotFoundError(id)
	}
	return err
}

// WriteTenants applies batch in one transaction.
func (s *Service) WriteTenants(ctx context.Context, principal auth.Principal, batch model.TenantBatch, dryRun bool) (model.DirectoryOutcome, error) {
	return s.writeDirectory(ctx, principal, "tenant.batch", dryRun, func(plan *directoryplan.Plan) error {
		if err := planEach("tenants", batch.Tenants, plan.PutTenant); err != nil {
			return err
		}
		return planEach("delete", batch.Delete, plan.DeleteTenant)
	})
}

// CreateKey registers a key. Repeating the call is safe, but a key of another tenant gives [model.ErrExists].
func (s *Service) CreateKey(ctx context.Context, principal auth.Principal, key directory.NewKey) (directory.Key, error) {
	outcome, err := s.writeDirectory(ctx, principal, "key.create", false, func(plan *directoryplan.Plan) error { return plan.CreateKey(key) })
	if err != nil {
		return directory.Key{}, err
	}
	return outcome.Keys[0], nil
}

// DeleteKey deletes the key with that ID.
func (s *Service) DeleteKey(ctx context.Context, principal auth.Principal, id string) error {
	outcome, err := s.writeDirectory(ctx, principal, "key.delete", false, func(plan *directoryplan.Plan) error { return plan.DeleteKey(id) })
	if err == nil && outcome.KeysDeleted == 0 {
		return fmt.Errorf("key %s: %w", id, model.ErrNotFound)
	}
	return err
}

// WriteKeys applies batch in one transaction.
func (s *Service) WriteKeys(ctx context.Context, principal auth.Principal, batch model.KeyBatch, dryRun bool) (model.DirectoryOutcome, error) {
	return s.writeDirectory(ctx, principal, "key.batch", dryRun, func(plan *directoryplan.Plan) error {
		if err := planEach("keys", batch.Keys, plan.PutKey); err != nil {
			return err
		}
		return planEach("delete", batch.Delete, plan.DeleteKey)
	})
}

// ImportDirectory applies a file that [directory.Parse] reads, in one transaction. A tenant keeps the fields that the
// file leaves empty.
func (s *Service) ImportDirectory(ctx context.Context, principal auth.Principal, file []byte, dryRun bool) (model.DirectoryOutcome, error) {
	if err := principal.RequireRole(model.RoleProvisioner); err != nil {
		return model.DirectoryOutcome{}, err
	}
	records, err := directory.Parse(file)
	if err != nil {
		return model.DirectoryOutcome{}, err
	}
	outcome, err := s.writeDirectory(ctx, principal, "tenant.import", dryRun, func(plan *directoryplan.Plan) error {
		if err := planEach("tenants", records.Tenants, plan.MergeTenant); err != nil {
			return err
		}
		return planEach("keys", records.Keys, plan.PutKey)
	})
	outcome.Keys = nil
	return outcome, err
}

func planEach[T any](list string, items []T, add func(T) error) error {
	if len(items) > model.MaxDirectoryBatch {
		return rule.FieldErrorf(list, "has %d entries, and the maximum of one write is %d: split it, or use weir tenants import", len(items), model.MaxDirectoryBatch)
	}
	for i, item := range items {
		if err := add(item); err != nil {
			return directory.PrefixFields(err, list, i)
		}
	}
	return nil
}
