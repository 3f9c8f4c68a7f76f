package model

import (
	"time"

	"github.com/weir-limiter/weir/rule"
)

// RuleSet is the rules at one revision, sorted by id.
type RuleSet struct {
	Revision int64       `json:"revision"`
	Rules    []rule.Rule `json:"rules" nullable:"false"`
}

// RuleList is the body of a write that replaces the whole set.
type RuleList struct {
	Rules    []rule.Rule `json:"rules" nullable:"false"`
	Revision int64       `json:"revision,omitempty" doc:"Ignored, so that a response can be sent back unchanged. Use If-Match."`
}

// RuleMerge is the body of a write that changes only the named rules.
type RuleMerge struct {
	Rules    []rule.Rule `json:"rules,omitempty" nullable:"false"`
	Delete   []string    `json:"delete,omitempty" doc:"The ids of the rules to delete."`
	Revision int64       `json:"revision,omitempty" doc:"Ignored."`
}

// Outcome is the result of a write to the rule set, or the predicted result of a dry run.
type Outcome struct {
	// Revision is the latest revision after the write. A write that changes nothing creates none.
	Revision int64         `json:"revision"`
	Changed  bool          `json:"changed"`
	DryRun   bool          `json:"dry_run"`
	Changes  []rule.Change `json:"changes"`
	Warnings []string      `json:"warnings,omitempty" doc:"Probable mistakes, such as a misspelled attribute, and overrides that were not written because a pinned block has the same match."`
}

// NamedOverride is an override with its id, which is derived from its match.
type NamedOverride struct {
	ID       string        `json:"id"`
	Override rule.Override `json:"override"`
	Pinned   bool          `json:"pinned,omitempty" doc:"It was added by POST or the console, so it survives a rule write that lists other overrides."`
	Warnings []string      `json:"warnings,omitempty" doc:"In the response to a write: a block that it lifted, and probable mistakes, such as a misspelled attribute."`
}

// OverridePage is one page of a rule's overrides, in evaluation order.
type OverridePage struct {
	Total     int             `json:"total"`
	Overrides []NamedOverride `json:"overrides" nullable:"false"`
}

// OverrideChange is a partial update of an override: nil fields keep their values.
type OverrideChange struct {
	Limit        *int64     `json:"limit,omitempty" minimum:"0"`
	Burst        *int64     `json:"burst,omitempty" minimum:"0" doc:"0 scales the rule's burst."`
	Expires      *time.Time `json:"expires,omitempty"`
	NeverExpires bool       `json:"never_expires,omitempty" doc:"Removes the expiry time."`
	Reason       *string    `json:"reason,omitempty"`
}
