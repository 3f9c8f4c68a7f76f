package web

import (
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server"
	"github.com/weir-limiter/weir/server/model"
)

// startTrial runs edited in shadow. The form's versions guard both the rule and any existing draft.
func (c *console) startTrial(r request, edited rule.Rule) (view, error) {
	options := server.TrialOptions{WriteOptions: r.requireFormVersion(), ReplaceDraftVersion: r.parseIntParam("draft_version")}
	shadowID, _, err := c.service.StartTrial(r.Context(), r.principal, edited, options)
	if err != nil {
		return view{}, err
	}
	return redirectTo(buildRuleURL(shadowID), "Started the trial. It refuses nobody until you enforce it.")
}

func (c *console) enforceTrial(r request) (view, error) {
	enforcedID, result, err := c.service.EnforceTrial(r.Context(), r.principal, r.ruleID(), r.requireFormVersion())
	if err != nil {
		return view{}, err
	}
	return redirectTo(buildRuleURL(enforcedID), "Enforced as revision "+formatInt(result.Revision)+".")
}

func (c *console) discardDraft(r request) (view, error) {
	if _, err := c.service.DiscardDraft(r.Context(), r.principal, r.ruleID(), r.requireFormVersion()); err != nil {
		return view{}, err
	}
	return redirectTo(buildRuleURL(strings.TrimSuffix(r.ruleID(), model.DraftSuffix)), "Discarded the draft.")
}

// findTrial returns the trial of a shadow rule. It returns nil for any other rule, and during a database outage.
func (c *console) findTrial(r request, stored storedRule) (*model.Trial, error) {
	if stored.Action != rule.Shadow || c.service.IsDatabaseDown() {
		return nil, nil
	}
	trial, err := c.service.GetTrial(r.Context(), r.principal, stored.ID)
	return &trial, err
}

// restrictToTrial removes from t the traffic of earlier trials, which is stored under the same rule id.
func (c *console) restrictToTrial(r request, t traffic, trial model.Trial) (_ traffic, err error) {
	trialAge := time.Since(trial.Result.From)
	if trialAge >= t.timeRange.length || t.timeRange.isFixed() {
		return t, nil
	}
	t.timeRange.description = "this trial"
	t.Total.Counts = model.Counts{Allowed: trial.Result.Checks - trial.Result.WouldRefuse, WouldRefuse: trial.Result.WouldRefuse}
	t.Points = slices.Clone(t.Points)
	for i, point := range t.Points {
		if !point.At.Add(t.Step).After(trial.Result.From) {
			t.Points[i] = model.Point{At: point.At}
			t.firstPoint = min(i+1, len(t.Points)-1)
		}
	}
	t.top, err = r.fleet.GetTop(r.Context(), max(trialAge, time.Second), trial.Shadow, topListRows)
	return t, err
}

// findDraft returns the draft of s, if it has one.
func (s storedRule) findDraft() (storedRule, bool) {
	draft, exists := server.FindDraft(s.snapshot, s.ID)
	return storedRule{draft, s.snapshot}, exists
}

func (s storedRule) buildDeletePrompt() string {
	if _, exists := s.findDraft(); exists {
		return "Delete " + s.ID + " and its draft?"
	}
	return "Delete " + s.ID + "?"
}
