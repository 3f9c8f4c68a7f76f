package api

import (
	"context"
	"net/http"
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weir-limiter/weir/limiter/directory"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
)

// TenantPath is the path parameter of a tenant.
type TenantPath struct {
	ID string `path:"id" doc:"The tenant's id."`
}

// OffsetPaging selects a page of a list.
type OffsetPaging struct {
	Limit  int `query:"limit" minimum:"1" maximum:"1000" default:"1000"`
	Offset int `query:"offset" minimum:"0"`
}

type listTenantsInput struct {
	Search string `query:"q" doc:"Part of a tenant's id, in any case."`
	Tier   string `query:"tier"`
	OffsetPaging
}

type putTenantInput struct {
	TenantPath
	JSONBody
}

type putTenantOutput struct {
	Status int
	Body   writtenTenant
}

// writtenTenant is the response to a PUT.
type writtenTenant struct {
	directory.Tenant
	Warnings []string `json:"warnings,omitempty" doc:"Probable mistakes, such as a tier that the rules name only in another letter case."`
}

// tenantFields documents the body of a PUT, whose id comes from the path.
type tenantFields struct {
	directory.Tenant
	ID string `json:"id,omitempty"`
}

type directoryBatchInput struct {
	DryRun bool `query:"dry_run" doc:"Validate and count, but store nothing."`
	JSONBody
}

type listKeysInput struct {
	Tenant string `query:"tenant"`
	OffsetPaging
}

type keyPath struct {
	ID string `path:"id" doc:"The id that registering the key returned."`
}

type tenantQuotasInput struct {
	TenantPath
	Tier string `query:"tier" doc:"For a tenant whose checks carry their own tier. By default, its tier in the directory."`
}

type listQuotasInput struct {
	MinUsedPercent float64 `query:"min_used_percent" minimum:"0"`
	OffsetPaging
}

func (h *handler) registerDirectoryRoutes() {
	const reader, writer = model.RoleTenantReader, model.RoleProvisioner
	register(h, route{pattern: "GET /tenants", id: "list-tenants", summary: "List or search the tenants", role: reader}, h.listTenants)
	register(h, route{pattern: "GET /tenants/{id}", id: "get-tenant", summary: "Get a tenant", role: reader}, h.getTenant)
	put := register(h, route{pattern: "PUT /tenants/{id}", id: "put-tenant", summary: "Create or replace a tenant", role: writer, bodyType: reflect.TypeFor[tenantFields]()}, h.putTenant)
	put.Responses["201"] = &huma.Response{Description: "Created", Content: put.Responses["200"].Content}
	register(h, route{pattern: "DELETE /tenants/{id}", id: "delete-tenant", summary: "Delete a tenant and its keys", role: writer}, h.deleteTenant)
	register(h, route{pattern: "PATCH /tenants", id: "patch-tenants", summary: "Replace and delete tenants in one transaction", role: writer,
		bodyType: reflect.TypeFor[model.TenantBatch](), maxBodyBytes: maxRulesBodyBytes}, withDirectoryBatch(h.service.WriteTenants))
	importFile := register(h, route{pattern: "POST /directory/import", id: "import-directory", summary: "Import tenants and keys from CSV or JSON Lines, in one transaction",
		role: writer, maxBodyBytes: maxRulesBodyBytes}, h.importDirectory)
	text := &huma.MediaType{Schema: &huma.Schema{Type: huma.TypeString}}
	importFile.RequestBody.Content = map[string]*huma.MediaType{"text/csv": text, "application/jsonl": text}

	register(h, route{pattern: "GET /keys", id: "list-keys", summary: "List the registered keys", role: reader}, h.listKeys)
	register(h, route{pattern: "POST /keys", id: "create-key", summary: "Register a key, raw or by its SHA-256", role: writer,
		bodyType: reflect.TypeFor[directory.NewKey](), status: http.StatusCreated}, withDecodedBody(h.service.CreateKey))
	register(h, route{pattern: "DELETE /keys/{id}", id: "delete-key", summary: "Delete a key", role: writer}, h.deleteKey)
	register(h, route{pattern: "PATCH /keys", id: "patch-keys", summary: "Register and delete keys in one transaction", role: writer,
		bodyType: reflect.TypeFor[model.KeyBatch](), maxBodyBytes: maxRulesBodyBytes}, withDirectoryBatch(h.service.WriteKeys))

	register(h, route{pattern: "GET /tenants/{id}/quotas", id: "get-tenant-quotas", summary: "Get a tenant's state under every rule counted per tenant", role: reader}, h.getTenantQuotas)
	register(h, route{pattern: "GET /quotas", id: "list-quotas", summary: "List the quotas of an hour or more, the most used first", role: reader}, h.listQuotas)
}

func (h *handler) listTenants(ctx context.Context, principal auth.Principal, in *listTenantsInput) (*response[model.TenantPage], error) {
	return respond(h.service.ListTenants(ctx, principal, model.TenantQuery{Search: in.Search, Tier: in.Tier, Limit: in.Limit, Offset: in.Offset}))
}

func (h *handler) getTenant(ctx context.Context, principal auth.Principal, in *TenantPath) (*response[directory.Tenant], error) {
	return respond(h.service.GetTenant(ctx, principal, in.ID))
}

func (h *handler) putTenant(ctx context.Context, principal auth.Principal, in *putTenantInput) (*putTenantOutput, error) {
	tenant := directory.Tenant{ID: in.ID}
	if err := in.decode(&tenant); err != nil {
		return nil, err
	}
	if tenant.ID != in.ID {
		return nil, rule.FieldErrorf("id", "differs from the id in the path: omit it")
	}
	outcome, err := h.service.PutTenant(ctx, principal, tenant)
	out := &putTenantOutput{Status: http.StatusOK, Body: writtenTenant{tenant, outcome.Warnings}}
	if outcome.TenantsCreated > 0 {
		out.Status = http.StatusCreated
	}
	return out, err
}

func (h *handler) deleteTenant(ctx context.Context, principal auth.Principal, in *TenantPath) (*empty, error) {
	return nil, h.service.DeleteTenant(ctx, principal, in.ID)
}

// withDirectoryBatch adapts a service method that writes a batch.
func withDirectoryBatch[Batch any](write func(context.Context, auth.Principal, Batch, bool) (model.DirectoryOutcome, error)) operationFunc[directoryBatchInput, response[model.DirectoryOutcome]] {
	return func(ctx context.Context, principal auth.Principal, in *directoryBatchInput) (*response[model.DirectoryOutcome], error) {
		var batch Batch
		if err := in.decode(&batch); err != nil {
			return nil, err
		}
		return respond(write(ctx, principal, batch, in.DryRun))
	}
}

func (h *handler) importDirectory(ctx context.Context, principal auth.Principal, in *directoryBatchInput) (*response[model.DirectoryOutcome], error) {
	return respond(h.service.ImportDirectory(ctx, principal, in.RawBody, in.DryRun))
}

func (h *handler) listKeys(ctx context.Context, principal auth.Principal, in *listKeysInput) (*response[model.KeyPage], error) {
	return respond(h.service.ListKeys(ctx, principal, model.KeyQuery{Tenant: in.Tenant, Limit: in.Limit, Offset: in.Offset}))
}

func (h *handler) deleteKey(ctx context.Context, principal auth.Principal, in *keyPath) (*empty, error) {
	return nil, h.service.DeleteKey(ctx, principal, in.ID)
}

func (h *handler) getTenantQuotas(ctx context.Context, principal auth.Principal, in *tenantQuotasInput) (*response[model.QuotaList], error) {
	return respond(h.service.GetTenantQuotas(ctx, principal, in.ID, in.Tier))
}

func (h *handler) listQuotas(ctx context.Context, principal auth.Principal, in *listQuotasInput) (*response[model.QuotaPage], error) {
	return respond(h.service.ListQuotas(ctx, principal, model.QuotaQuery{MinUsedPercent: in.MinUsedPercent, Limit: in.Limit, Offset: in.Offset}))
}
