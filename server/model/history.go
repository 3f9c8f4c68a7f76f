package model

import (
	"time"

	"github.com/weir-limiter/weir/rule"
)

// Revision is one committed write to the rule set.
type Revision struct {
	Revision int64     `json:"revision"`
	At       time.Time `json:"at"`
	Actor    string    `json:"actor"`
	Summary  string    `json:"summary"`
	// RulesChanged counts every rule that the revision changed, including those omitted from Changes.
	RulesChanged int              `json:"rules_changed"`
	Changes      []RevisionChange `json:"changes"`
}

// RevisionChange is a revision's change to one rule. Before.Overrides holds only the first 50 removed overrides,
// and After.Overrides the first 50 added ones. A modified or moved override counts as both.
type RevisionChange struct {
	Rule             string          `json:"rule"`
	Kind             rule.ChangeKind `json:"kind" enum:"created,updated,deleted"`
	Before           *rule.Rule      `json:"before,omitempty"`
	After            *rule.Rule      `json:"after,omitempty"`
	OverridesAdded   int             `json:"overrides_added,omitempty"`
	OverridesRemoved int             `json:"overrides_removed,omitempty"`
	// Fields is the difference between Before and After.
	Fields []rule.FieldChange `json:"fields"`
}

// HistoryQuery selects revisions. Empty fields select all.
type HistoryQuery struct {
	// Rule selects the revisions that changed this rule, and omits their other changes.
	Rule string
	// Namespaces selects the revisions that changed a rule in them, and omits their other changes.
	Namespaces Namespaces
	// Before selects the revisions with a lower number.
	Before   int64
	From, To time.Time
	// Limit is the maximum number of revisions.
	Limit int
	// Changes is the maximum number of changes listed per revision.
	Changes int
}

// RevisionPage is one page of revisions, newest first.
type RevisionPage struct {
	Revisions []Revision `json:"revisions" nullable:"false"`
}
