package api

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/fleet"
	"github.com/weir-limiter/weir/server/model"
)

// AlertList is the firing alerts, followed by the most recently resolved ones.
type AlertList struct {
	Alerts []model.Alert `json:"alerts" nullable:"false"`
}

type listAlertsInput struct {
	Limit  int `query:"limit" minimum:"1" maximum:"1000" default:"100"`
	Offset int `query:"offset" minimum:"0"`
}

func (h *handler) registerAlertRoutes() {
	register(h, route{pattern: "GET /alerts", id: "list-alerts", summary: "List the alerts, firing ones first", role: model.RoleViewer}, withFleetView(h, listAlerts))
	register(h, route{pattern: "GET /alerts/settings", id: "get-alert-settings", summary: "Get the alert thresholds and webhook", role: model.RoleViewer}, h.getAlertSettings)
	update := register(h, route{pattern: "PATCH /alerts/settings", id: "update-alert-settings", summary: "Change the given alert settings", role: model.RoleAdmin,
		bodyType: reflect.TypeFor[model.AlertSettings]()}, h.updateAlertSettings)
	h.documentFieldsAsOptional(update.RequestBody.Content["application/json"])
	register(h, route{pattern: "POST /alerts/test", id: "test-webhook", summary: "Send a test message to the webhook", role: model.RoleAdmin}, h.testWebhook)
}

func (h *handler) documentFieldsAsOptional(body *huma.MediaType) {
	schema := *h.huma.OpenAPI().Components.Schemas.SchemaFromRef(body.Schema.Ref)
	schema.Required = nil
	body.Schema = &schema
}

func listAlerts(ctx context.Context, view fleet.View, in *listAlertsInput) (AlertList, error) {
	alerts, err := view.ListAlerts(ctx, in.Limit, in.Offset)
	return AlertList{alerts}, err
}

func (h *handler) testWebhook(ctx context.Context, principal auth.Principal, _ *empty) (*empty, error) {
	return &empty{}, h.service.TestWebhook(ctx, principal)
}

type alertSettingsResponse struct {
	ETag string `header:"ETag" doc:"The revision of the settings."`
	Body model.AlertSettings
}

type alertSettingsUpdate struct {
	IfMatch string `header:"If-Match" doc:"The ETag that was read. The write gets 412 if there has been a change since."`
	JSONBody
}

func (h *handler) getAlertSettings(ctx context.Context, principal auth.Principal, _ *empty) (*alertSettingsResponse, error) {
	settings, err := h.service.GetAlertSettings(ctx, principal)
	return &alertSettingsResponse{ETag: formatETag(settings.Revision), Body: settings}, err
}

func (h *handler) updateAlertSettings(ctx context.Context, principal auth.Principal, in *alertSettingsUpdate) (*alertSettingsResponse, error) {
	settings, err := h.service.GetAlertSettings(ctx, principal)
	if err != nil {
		return nil, err
	}
	if in.IfMatch != "" && in.IfMatch != "*" {
		seenRevisions := ConditionalWrite{IfMatch: in.IfMatch}.toOptions().If.SeenRevisions
		if !slices.Contains(seenRevisions, settings.Revision) {
			return nil, fmt.Errorf("%w: If-Match does not name revision %d of the alert settings: read them again", model.ErrStale, settings.Revision)
		}
	}
	// Decoding would merge the new thresholds into the old map, and then none could be removed.
	previousThresholds := settings.RulePercent
	settings.RulePercent = nil
	if err := in.decode(&settings); err != nil {
		return nil, err
	}
	if settings.RulePercent == nil {
		settings.RulePercent = previousThresholds
	}
	if err := h.service.SetAlertSettings(ctx, principal, settings); err != nil {
		return nil, err
	}
	return h.getAlertSettings(ctx, principal, nil)
}
