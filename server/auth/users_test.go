package auth_test

import (
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/server/servertest"
)

func TestAccessChanges_KeepLastAdmin(t *testing.T) {
	service := servertest.Start(t).Auth
	ctx := t.Context()
	tokens, err := service.ListTokens(ctx, auth.Operator)
	testenv.RequireNoError(t, err)
	adminTokenID := tokens[0].ID
	expectError(t, service.RevokeToken(ctx, auth.Operator, adminTokenID), auth.ErrLastAdmin)
	createAdmin(t, service, "ann")
	testenv.RequireNoError(t, service.RevokeToken(ctx, auth.Operator, adminTokenID))
	expectError(t, service.DeleteUser(ctx, auth.Operator, "ann"), auth.ErrLastAdmin)
	expectError(t, errorOf(service.UpdateUser(ctx, auth.Operator, "ann", model.UserChange{Role: model.RoleEditor})), auth.ErrLastAdmin)
}
