package server

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/fleet/workers"
	"github.com/weir-limiter/weir/server/model"
)

// ListBans returns a page of the active bans in the principal's namespaces. query.Limit must be positive.
func (s *Service) ListBans(ctx context.Context, principal auth.Principal, query limiter.BanQuery) (model.BanPage, error) {
	if err := principal.RequireNamespacedRole(model.RoleViewer); err != nil {
		return model.BanPage{}, err
	}
	query.Namespaces = principal.Namespaces
	return s.hub.ListBans(ctx, query)
}

// LiftBan ends the ban with that id, and resets its counter. It returns the ban.
func (s *Service) LiftBan(ctx context.Context, principal auth.Principal, id string) (limiter.Ban, error) {
	if err := principal.RequireNamespacedRole(model.RoleEditor); err != nil {
		return limiter.Ban{}, err
	}
	page, err := s.ListBans(ctx, principal, limiter.BanQuery{ID: id, Limit: 1})
	if err != nil {
		return limiter.Ban{}, err
	}
	if id == "" || len(page.Bans) == 0 {
		return limiter.Ban{}, fmt.Errorf("%w: no active ban has the id %.40q; it may have expired or been lifted", model.ErrNotFound, id)
	}
	ban := page.Bans[0]
	err = s.hub.LiftBan(ctx, id)
	if err == nil || errors.Is(err, workers.ErrPartial) {
		s.health.RecordAuditEvent(ctx, principal.Actor(), model.AuditEvent{Action: "ban.lift", Target: ban.Rule, Detail: ban.Subject})
	}
	return ban, err
}
