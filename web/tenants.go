package web

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/weir-limiter/weir/limiter/directory"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/web/internal/ui"
)

const (
	tenantPath = basePath + "/tenants/save"
	keysPath   = basePath + "/tenants/keys"
	importPath = basePath + "/tenants/import"
	// quotaReadTimeout is how long the list of tenants waits for workers before it is shown without quotas.
	quotaReadTimeout = 3 * time.Second
)

// tenantList is the view model of the list of tenants.
type tenantList struct {
	tenants []directory.Tenant
	// quotas has the most used quota of each tenant. quotaErr is why it is empty.
	quotas   map[string]model.TenantQuota
	quotaErr error
	pages    pagination
	// form is the submitted form to add a tenant or import a file.
	form ui.Form
}

func (c *console) showTenants(r request, form ui.Form) (view, error) {
	list := tenantList{form: form, quotas: map[string]model.TenantQuota{}}
	load := c.loadTenantsByID
	if r.URL.Query().Get("used") != "" {
		load = c.loadTenantsByUsage
	}
	err := load(r, &list)
	return view{title: "Tenants", section: tenantsSection, pageURL: tenantsSection.url, body: tenantsPage(r, list)}, err
}

func (c *console) loadTenantsByID(r request, list *tenantList) error {
	offset := int(r.parseIntParam("offset"))
	filters := r.URL.Query()
	page, err := c.service.ListTenants(r.Context(), r.principal, model.TenantQuery{Search: filters.Get("q"), Tier: filters.Get("tier"), Limit: pageSize, Offset: offset})
	if err != nil {
		return err
	}
	list.tenants = page.Tenants
	list.pages = r.newPagination(offset, offset+len(page.Tenants) < page.Total)
	list.pages.summary = ui.Pluralize(page.Total, "tenant")
	ids := make([]string, len(page.Tenants))
	for i := range page.Tenants {
		ids[i] = page.Tenants[i].ID
	}
	ctx, cancel := context.WithTimeout(r.Context(), quotaReadTimeout)
	defer cancel()
	var rows []model.TenantQuota
	rows, list.quotaErr = c.service.ReadLongQuotas(ctx, r.principal, ids)
	for _, row := range rows {
		list.addQuota(row)
	}
	return nil
}

// addQuota keeps the first quota of each tenant, and reports whether row is that.
func (list *tenantList) addQuota(row model.TenantQuota) bool {
	_, isListed := list.quotas[row.Tenant]
	if !isListed {
		list.quotas[row.Tenant] = row
	}
	return !isListed
}

// loadTenantsByUsage lists the tenants of the 1,000 most used quotas.
func (c *console) loadTenantsByUsage(r request, list *tenantList) error {
	const maxQuotas = 1000
	page, err := c.service.ListQuotas(r.Context(), r.principal, model.QuotaQuery{MinUsedPercent: float64(r.parseIntParam("used")), Limit: maxQuotas})
	list.quotaErr = err
	search, tier := strings.ToLower(strings.TrimSpace(r.Form.Get("q"))), strings.TrimSpace(r.Form.Get("tier"))
	for _, row := range page.Quotas {
		if !strings.Contains(strings.ToLower(row.Tenant), search) || !list.addQuota(row) {
			continue
		}
		tenant, err := c.service.GetTenant(r.Context(), r.principal, row.Tenant)
		if err != nil && !errors.Is(err, model.ErrNotFound) {
			return err
		}
		tenant.ID = row.Tenant
		if tier == "" || tenant.Tier == tier {
			list.tenants = append(list.tenants, tenant)
		}
	}
	list.tenants, list.pages = paginate(r, list.tenants)
	if page.More || err == nil && !page.Complete {
		list.pages.summary = "Only the most used quotas are listed."
	}
	return nil
}

// tenantPlan is the view model of a tenant's directory entry. The tenant may be outside the directory.
type tenantPlan struct {
	directory.Tenant
	isRegistered bool
	keys         model.KeyPage
	// form is the submitted form, if it failed.
	form ui.Form
}

// loadSubjectPlan leaves s.plan nil for a principal who may not read the directory.
func (c *console) loadSubjectPlan(r request, s *subjectView) (err error) {
	if s.attribute == "tenant" && r.principal.RequireRole(model.RoleTenantReader) == nil {
		s.plan, err = c.loadTenantPlan(r, s.value)
	}
	return err
}

func (c *console) loadTenantPlan(r request, id string) (*tenantPlan, error) {
	tenant, err := c.service.GetTenant(r.Context(), r.principal, id)
	if errors.Is(err, model.ErrNotFound) {
		return &tenantPlan{Tenant: directory.Tenant{ID: id}}, nil
	}
	if err != nil {
		return nil, err
	}
	keys, err := c.service.ListKeys(r.Context(), r.principal, model.KeyQuery{Tenant: id, Limit: pageSize})
	return &tenantPlan{Tenant: tenant, isRegistered: true, keys: keys}, err
}

// buildForm returns the stored values, or the submitted ones after a failure.
func (p *tenantPlan) buildForm() ui.Form {
	if p.form.Values.Has("billing_anchor") {
		return p.form
	}
	return ui.Form{Values: url.Values{
		"id": {p.ID}, "tier": {p.Tier}, "billing_anchor": {p.BillingAnchor},
		"previous_tier": {p.Tier}, "previous_billing_anchor": {p.BillingAnchor},
	}}
}

// showTenantPlan shows the plan alone, after a failed submission.
func (c *console) showTenantPlan(r request, form ui.Form) (view, error) {
	plan, err := c.loadTenantPlan(r, r.Form.Get("id"))
	if err != nil {
		return view{}, err
	}
	plan.form = form
	return view{title: "Tenant " + plan.ID, section: tenantsSection, pageURL: buildSubjectURL("tenant", plan.ID), body: tenantPlanPage(r, plan)}, nil
}

// submitTenant writes only the fields that the user changed, so that a stale page does not revert a plan change.
func (c *console) submitTenant(r request) (view, error) {
	id := strings.TrimSpace(r.Form.Get("id"))
	if r.Form.Has("delete") {
		if err := c.service.DeleteTenant(r.Context(), r.principal, id); err != nil {
			return r.redisplayForm(err, c.showTenants)
		}
		return redirectTo(tenantsSection.url, "Deleted "+id+" and its keys.")
	}
	outcome, err := c.service.UpdateTenant(r.Context(), r.principal, id, func(tenant *directory.Tenant) {
		for name, field := range map[string]*string{"tier": &tenant.Tier, "billing_anchor": &tenant.BillingAnchor} {
			if value := strings.TrimSpace(r.Form.Get(name)); value != r.Form.Get("previous_"+name) {
				*field = value
			}
		}
	})
	switch {
	case err == nil:
		return redirectWithWarnings(buildSubjectURL("tenant", id), "Saved "+id+".", outcome.Warnings)
	case r.Form.Has("previous_tier"):
		return r.redisplayForm(err, c.showTenantPlan)
	}
	return r.redisplayForm(err, c.showTenants)
}

func (c *console) submitKey(r request) (view, error) {
	tenant := r.Form.Get("id")
	notice := "Registered the key."
	var err error
	if id := r.Form.Get("delete"); id != "" {
		notice = "Deleted the key."
		err = c.service.DeleteKey(r.Context(), r.principal, id)
	} else {
		key := directory.NewKey{Tenant: tenant, Key: strings.TrimSpace(r.Form.Get("key")), Name: strings.TrimSpace(r.Form.Get("name")), User: strings.TrimSpace(r.Form.Get("user"))}
		_, err = c.service.CreateKey(r.Context(), r.principal, key)
		err = assignErrorToField(err, model.ErrExists, "key", "another tenant has this key")
	}
	if err != nil {
		return r.redisplayForm(err, c.showTenantPlan)
	}
	return redirectTo(buildSubjectURL("tenant", tenant), notice)
}

func (c *console) submitImport(r request) (view, error) {
	data, err := readUploadedFile(r)
	if err != nil {
		return r.redisplayForm(err, c.showTenants)
	}
	outcome, err := c.service.ImportDirectory(r.Context(), r.principal, data, r.Form.Has("dry_run"))
	if err != nil {
		v, renderErr := r.redisplayForm(err, c.showTenants)
		if fieldErrors := toFieldErrors(err); v.status == http.StatusUnprocessableEntity {
			return r.redisplayForm(newFieldError("file", "Nothing was imported: "+fieldErrors.Error()), c.showTenants)
		}
		return v, renderErr
	}
	if outcome.DryRun {
		return redirectWithWarnings(tenantsSection.url, "Dry run, nothing was stored. Would import "+outcome.Describe()+".", outcome.Warnings)
	}
	return redirectWithWarnings(tenantsSection.url, "Imported "+outcome.Describe()+".", outcome.Warnings)
}

func redirectWithWarnings(target, notice string, warnings []string) (view, error) {
	return view{redirectURL: target, notice: notice, warning: truncateText(strings.Join(warnings, " "))}, nil
}

// readUploadedFile keeps the file in memory, because it may hold keys.
func readUploadedFile(r request) ([]byte, error) {
	if _, isTooLarge := errors.AsType[*http.MaxBytesError](r.ParseMultipartForm(maxFormBytes)); isTooLarge {
		return nil, newFieldError("file", "the file is larger than "+ui.Pluralize(maxFormBytes, "byte")+": use weir tenants import")
	}
	file, _, err := r.FormFile("file")
	if err != nil {
		return nil, newFieldError("file", "choose a file")
	}
	defer file.Close()
	return io.ReadAll(file)
}
