package web

import (
	"testing"
	"time"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/web/internal/chart"
)

func TestFindCapacityThreshold_PrefersLowestGlobalLimit(t *testing.T) {
	capacity := func(id string, perMinute int64, action rule.Action, match rule.Match) rule.Rule {
		return rule.Rule{ID: id, Scope: rule.ScopeGlobal, Purpose: rule.Capacity, Limit: perMinute, Window: "1m", Action: action, Match: match}
	}
	rules := []rule.Rule{
		capacity("export", 60, "", rule.Match{"endpoint": {"/export"}}), capacity("trial", 120, rule.Shadow, nil),
		capacity("loose", 6000, "", nil), capacity("tight", 600, "", nil),
	}
	if actual := findCapacityThreshold(rules); actual != (chart.Threshold{Label: "capacity", Value: 10}) {
		t.Errorf("threshold = %v, expected capacity at 10/s", actual)
	}
	if actual := findCapacityThreshold(rules[:2]); actual != (chart.Threshold{Label: "limit of export", Value: 1}) {
		t.Errorf("without a global rule: threshold = %v, expected the limit of export at 1/s", actual)
	}
}

func TestBuildOutcomeChart_HourShowsPeakBesideMean(t *testing.T) {
	burst := model.Point{At: time.Now().Add(-time.Hour), Allowed: 600, Peak: model.Peak{Checks: 600}}
	c := traffic{Step: time.Minute, Points: []model.Point{burst}, HasPeaks: true}.buildOutcomeChart("Refused")
	if mean, peak := c.Series[0].Values[0], c.Overlays[0].Values[0]; mean != 10 || peak != 600 {
		t.Errorf("mean = %v and peak = %v, expected 10 and 600", mean, peak)
	}
}
