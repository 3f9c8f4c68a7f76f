package web

func (c *console) showOverview(r request) (view, error) {
	if r.isNamespacedSession() {
		return redirectTo(rulesSection.url, "")
	}
	snapshot, err := c.service.GetRules(r.Context(), r.principal)
	if err != nil {
		return view{}, err
	}
	if snapshot.Revision == 0 {
		if hasTraffic, err := r.wholeFleet.HasTraffic(r.Context()); err == nil && !hasTraffic {
			return redirectTo(welcomePath, "")
		}
	}
	t, err := c.loadTraffic(r, "")
	if err != nil {
		return view{}, err
	}
	body := overviewPage(r, t, findCapacityThreshold(snapshot.Rules), buildFleetMetric(r, snapshot.Revision), c.buildAlertsMetric(r))
	return view{title: "Overview", section: overviewSection, refreshInterval: t.timeRange.refreshInterval, body: body}, nil
}
