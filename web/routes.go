package web

import (
	"net/http"
	"slices"

	"github.com/weir-limiter/weir/server/model"
)

// section is an entry of the navigation menu.
type section struct {
	name, url string
	role      model.Role
	icon      string
}

var (
	overviewSection  = section{"Overview", basePath, model.RoleViewer, "M1.5 8.5h2.5l2-5.5 3.5 10 2-4.5h3"}
	rulesSection     = section{"Rules", basePath + "/rules", model.RoleViewer, "M2 4.5h6m3 0h3M2 11.5h3m3 0h6M9.5 2.5v4M6.5 9.5v4"}
	decisionsSection = section{"Decisions", basePath + "/decisions", model.RoleViewer, "M2 4h1m3 0h8M2 8h1m3 0h8M2 12h1m3 0h5"}
	explainSection   = section{"Explain", basePath + "/explain", model.RoleViewer, "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.5 10.5l3 3"}
	bansSection      = section{"Bans", basePath + "/bans", model.RoleViewer, "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM3.8 3.8l8.4 8.4"}
	workersSection   = section{"Workers", basePath + "/workers", model.RoleViewer, "M2.5 2.5h11v4.5h-11zM2.5 9h11v4.5h-11zM5 4.75h.1M5 11.25h.1"}
	tenantsSection   = section{"Tenants", basePath + "/tenants", model.RoleViewer, "M3 14V2.5h7V14M10 6.5h3V14M1.5 14h13M5.5 5.5h2M5.5 8.5h2"}
	usageSection     = section{"Usage", basePath + "/usage", model.RoleViewer, "M3.5 13.5V8M8 13.5v-11M12.5 13.5v-8"}
	alertsSection    = section{"Alerts", basePath + "/alerts", model.RoleViewer, "M4 11V6.5a4 4 0 0 1 8 0V11l1.5 1h-11zM7 14h2"}
	historySection   = section{"History", basePath + "/history", model.RoleViewer, "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 5v3l2 1.5"}
	accessSection    = section{"Access", basePath + "/users", model.RoleAdmin, "M8 2a2.75 2.75 0 1 0 0 5.5A2.75 2.75 0 0 0 8 2zM2.5 14c.5-5.5 10.5-5.5 11 0"}
	auditSection     = section{"Audit log", basePath + "/audit", model.RoleAdmin, "M3.5 2h9v12h-9zM6 5.5h4M6 8h4M6 10.5h2"}
)

func listSections(r request) []section {
	sections := slices.DeleteFunc([]section{
		overviewSection, rulesSection, decisionsSection, findSection, explainSection, bansSection, workersSection,
		tenantsSection, usageSection, alertsSection, historySection, accessSection, auditSection,
	}, func(s section) bool { return !r.principal.HasRole(s.role) })
	if !r.isNamespacedSession() {
		return sections
	}
	if index := slices.Index(sections, accessSection); index >= 0 {
		sections[index].url = tokensPath
	}
	return slices.DeleteFunc(sections, func(s section) bool { return s == overviewSection || !slices.Contains(namespacedPatterns, s.url) })
}

func (c *console) registerRoutes() {
	get := func(path string, minRole model.Role, handle pageHandler) {
		c.pageHandlers[basePath+path] = requireRole(minRole, handle)
		c.router.Get(basePath+path, c.servePage(c.pageHandlers[basePath+path]))
	}
	live := func(path string, handle pageHandler) {
		get(path, model.RoleViewer, handle)
		c.livePatterns[basePath+path] = true
	}
	post := func(path string, minRole model.Role, handle pageHandler) {
		c.router.Post(basePath+path, c.servePage(requireRole(minRole, c.submissions.deduplicate(handle))))
	}

	c.router.Get(basePath+"/", http.RedirectHandler(basePath, http.StatusSeeOther).ServeHTTP)
	c.router.Get(basePath+"/static/{name}", serveAsset)
	c.router.Get(basePath+"/sign-in", c.showSignIn)
	c.router.Post(basePath+"/sign-in", c.signIn)
	if c.service.Auth.HasOIDC() {
		c.router.Get(oidcStartPath, c.startOIDCSignIn)
		c.router.Get(oidcCallbackPath, c.finishOIDCSignIn)
	}
	c.router.Post(basePath+"/sign-out", c.requireSession(c.signOut))
	c.router.Post(namespacePath, c.requireSession(c.switchNamespace))
	c.router.Get(basePath+"/live", c.serveFeed)
	notFound := c.servePage(func(request) (view, error) { return view{}, errPageNotFound })
	c.router.NotFound(notFound)
	c.router.MethodNotAllowed(notFound)

	live("", c.showOverview)
	live("/welcome", c.showWelcome)
	post("/welcome", model.RoleEditor, c.withFallbackPage(c.createSampleRule, func(request) []string { return []string{welcomePath} }))

	live("/rules", c.showRules)
	post("/rules", model.RoleViewer, c.submitRuleSearch)
	live("/rules/{id}", c.showRuleTraffic)
	live("/rules/{id}/demand", c.showDemand)
	live("/rules/{id}/history", c.showRuleHistory)
	live("/rules/{id}/overrides", withEmptyForm(c.showOverrides))
	post("/rules/{id}/overrides", model.RoleEditor, c.submitOverride)
	post("/rules/{id}/enforce", model.RoleEditor, c.withFallbackPage(c.enforceTrial, listRuleFallbackURLs))
	post("/rules/{id}/discard", model.RoleEditor, c.withFallbackPage(c.discardDraft, listRuleFallbackURLs))
	post("/rules/{id}/restore", model.RoleEditor, c.withFallbackPage(c.restoreRule, func(request) []string { return []string{historySection.url} }))
	post("/rules/{id}/overrides/search", model.RoleViewer, c.submitOverrideSearch)
	post("/rules/{id}/delete", model.RoleEditor, c.withFallbackPage(c.deleteRule, listRuleFallbackURLs))
	for _, path := range []string{"/new-rule", "/rules/{id}/edit"} {
		get(path, model.RoleEditor, c.showEditor)
		post(path, model.RoleEditor, c.submitEditor)
		c.router.Post(basePath+path+"/preview", c.requireSession(c.servePreview))
	}
	get("/history", model.RoleViewer, c.showHistory)
	get("/rollback", model.RoleEditor, c.showRollback)
	post("/rollback", model.RoleEditor, c.withFallbackPage(c.submitRollback, listRollbackFallbackURLs))

	live("/decisions", c.showDecisions)
	live("/subject", c.showSubject)
	get("/find", model.RoleViewer, showFind)
	post("/find", model.RoleViewer, c.submitFind)
	post("/measure", model.RoleEditor, c.withFallbackPage(c.measureEndpoint, func(request) []string { return []string{decisionsSection.url} }))
	live("/explain", c.showExplain)
	post("/decisions", model.RoleViewer, c.redirectToFilter)
	post("/explain", model.RoleViewer, c.submitExplain)
	post("/reset", model.RoleEditor, c.withFallbackPage(c.resetCounter, func(r request) []string { return []string{buildResetResultURL(r)} }))

	get("/bans", model.RoleViewer, c.showBans)
	post("/bans/{id}/lift", model.RoleEditor, c.withFallbackPage(c.liftBan, func(request) []string { return []string{bansSection.url} }))
	live("/workers", c.showWorkers)
	get("/tenants", model.RoleViewer, withEmptyForm(c.showTenants))
	post("/tenants/save", model.RoleEditor, c.submitTenant)
	post("/tenants/keys", model.RoleEditor, c.submitKey)
	post("/tenants/import", model.RoleEditor, c.submitImport)
	get("/usage", model.RoleViewer, c.showUsage)
	c.router.Get(basePath+"/usage.csv", c.requireSession(c.serveUsageCSV))
	live("/alerts", withEmptyForm(c.showAlerts))
	post("/alerts", model.RoleAdmin, c.saveAlerts)

	get("/users", model.RoleAdmin, withEmptyForm(c.showUsers))
	post("/users", model.RoleAdmin, c.submitUser)
	get("/tokens", model.RoleAdmin, withEmptyForm(c.showTokens))
	post("/tokens", model.RoleAdmin, c.submitToken)
	get("/audit", model.RoleAdmin, c.showAudit)
	get("/account", model.RoleViewer, withEmptyForm(c.showAccount))
	post("/account", model.RoleViewer, c.changePassword)
}
