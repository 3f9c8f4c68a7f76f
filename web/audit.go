package web

import (
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/web/internal/ui"
)

// auditActionOptions are the prefixes of the audited actions.
var auditActionOptions = ui.BuildOptions("any", "rules", "counter", "ban", "tenant", "key", "alerts", "user", "token", "session", "link")

func (c *console) showAudit(r request) (view, error) {
	form := ui.Form{Values: r.Form}
	v := view{title: "Audit log", section: auditSection}
	query, err := parseAuditQuery(r)
	if err != nil {
		form.Errors = toFieldErrors(err)
		v.body = auditPage(form, nil, pagination{})
		return v, nil
	}
	entries, err := c.service.ListAuditEntries(r.Context(), r.principal, query)
	var pages pagination
	if len(entries) > pageSize {
		entries = entries[:pageSize]
		pages.nextURL = r.buildPageURL("before", formatInt(entries[pageSize-1].ID))
	}
	v.body = auditPage(form, entries, pages)
	return v, err
}

func parseAuditQuery(r request) (query model.AuditQuery, err error) {
	query = model.AuditQuery{
		Actor:  r.Form.Get("actor"),
		Action: r.Form.Get("action"),
		Rule:   r.Form.Get("rule"),
		Search: r.Form.Get("q"),
		Before: r.parseIntParam("before"),
		Limit:  pageSize + 1,
	}
	query.From, query.To, err = parseDateRange(r.Form)
	return query, err
}
