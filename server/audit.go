package server

import (
	"context"
	"strings"

	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
)

// The size of a page of history or of the audit log.
const (
	defaultPageSize = 50
	maxPageSize     = 1000
)

func clampPageSize(requested int) int {
	if requested <= 0 {
		return defaultPageSize
	}
	return min(requested, maxPageSize)
}

// ListAuditEntries returns one page of the selected entries, newest first.
func (s *Service) ListAuditEntries(ctx context.Context, principal auth.Principal, query model.AuditQuery) ([]model.AuditEntry, error) {
	if err := principal.RequireRole(model.RoleAdmin); err != nil {
		return nil, err
	}
	query.Limit = clampPageSize(query.Limit)
	for _, filter := range []*string{&query.Actor, &query.Action, &query.Rule, &query.Search} {
		*filter = strings.TrimSpace(*filter)
	}
	return s.store.ListAuditEntries(ctx, query)
}
