package web

import (
	"errors"

	"github.com/go-chi/chi/v5"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/server/fleet/workers"
)

func (c *console) showBans(r request) (view, error) {
	query := limiter.BanQuery{Rule: r.Form.Get("rule"), Search: r.Form.Get("q"), Before: r.Form.Get("before"), Limit: pageSize}
	page, err := c.service.ListBans(r.Context(), r.principal, query)
	emptyText := "No active ban matches. A rule with ban durations starts one when its limit refuses a subject."
	if errors.Is(err, workers.ErrNoWorkers) {
		emptyText = "No worker answered, so the bans are unknown."
		err = nil
	}
	var pages pagination
	if page.Next != "" {
		pages.nextURL = r.buildPageURL("before", page.Next)
	}
	return view{title: "Bans", section: bansSection, body: bansPage(r, page.Bans, emptyText, pages)}, err
}

func (c *console) liftBan(r request) (view, error) {
	ban, err := c.service.LiftBan(r.Context(), r.principal, chi.URLParam(r.Request, "id"))
	if err != nil {
		return view{}, err
	}
	return redirectTo(bansSection.url, "Lifted the ban under "+ban.Rule+", and reset its counter.")
}
