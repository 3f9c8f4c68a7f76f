package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/fleet"
	"github.com/weir-limiter/weir/server/fleet/workers"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

// maxAuditDetailLength, in characters, holds every scalar setting and about a hundred rule thresholds.
const maxAuditDetailLength = 4000

// Fleet returns the read-only view of workers, traffic, usage and alerts.
func (s *Service) Fleet(principal auth.Principal) (fleet.View, error) {
	if err := principal.RequireRole(model.RoleViewer); err != nil {
		return fleet.View{}, err
	}
	return s.hub.View(), nil
}

// GetWorkerHandler returns the handler of workers' websockets. Serve it on a context from [auth.Principal.TrackConnection].
func (s *Service) GetWorkerHandler(principal auth.Principal) (http.HandlerFunc, error) {
	if err := principal.RequireRole(model.RoleWorker); err != nil {
		return nil, err
	}
	return s.hub.ServeWorker, nil
}

// ResetCounter clears the counter of request's subject under one rule, on every worker.
func (s *Service) ResetCounter(ctx context.Context, principal auth.Principal, ruleID string, request limiter.Request) (model.Reached, error) {
	if err := principal.RequireNamespacedRole(model.RoleEditor); err != nil {
		return model.Reached{}, err
	}
	r, _, err := s.GetRule(ctx, principal, ruleID)
	if err != nil {
		return model.Reached{}, err
	}
	request.Namespace = cmp.Or(r.Namespace, request.Namespace)
	reached, err := s.hub.Reset(ctx, ruleID, request)
	if err == nil || errors.Is(err, workers.ErrPartial) {
		event := model.AuditEvent{Action: store.ActionCounterReset, Target: ruleID, Detail: s.formatRedactedRequest(request)}
		s.health.RecordAuditEvent(ctx, principal.Actor(), event)
	}
	return reached, err
}

// formatRedactedRequest returns a request as JSON without its secrets: the key, credential attributes, and the
// path's query and parameters.
func (s *Service) formatRedactedRequest(request limiter.Request) string {
	if request.Key != "" {
		request.KeyFingerprint = s.Fingerprint(request.Key)
	}
	request.Key = request.KeyFingerprint
	request.SecondKey = ""
	request.Endpoint = protocol.RedactURL(request.Endpoint)
	request.Attributes = protocol.WithoutCredentials(request.Attributes)
	return string(wire.AppendCheck(nil, &request))
}

// GetAlertSettings returns the settings, with a redacted webhook and with warnings.
func (s *Service) GetAlertSettings(ctx context.Context, principal auth.Principal) (model.AlertSettings, error) {
	if err := principal.RequireRole(model.RoleViewer); err != nil {
		return model.AlertSettings{}, err
	}
	return s.hub.AlertSettings().Get(ctx)
}

// SetAlertSettings replaces the settings. A redacted webhook keeps the current one. If settings.Revision is
// neither zero nor current, the error is [model.ErrStale].
func (s *Service) SetAlertSettings(ctx context.Context, principal auth.Principal, settings model.AlertSettings) error {
	if err := principal.RequireRole(model.RoleAdmin); err != nil {
		return err
	}
	changes, err := s.hub.AlertSettings().Set(ctx, settings)
	if err != nil || len(changes) == 0 {
		return err
	}
	detail := fmt.Sprintf("%.*s", maxAuditDetailLength, strings.Join(changes, "; "))
	s.health.RecordAuditEvent(ctx, principal.Actor(), model.AuditEvent{Action: "alerts.update", Target: "alert settings", Detail: detail})
	return nil
}

// TestWebhook sends a test message to the webhook.
func (s *Service) TestWebhook(ctx context.Context, principal auth.Principal) error {
	if err := principal.RequireRole(model.RoleAdmin); err != nil {
		return err
	}
	s.health.RecordAuditEvent(ctx, principal.Actor(), model.AuditEvent{Action: "alerts.test", Target: "webhook"})
	return s.hub.AlertSettings().TestWebhook(ctx)
}
