package model

import (
	"time"

	"github.com/weir-limiter/weir/rule"
)

// DraftSuffix is appended to an enforced rule's id to name the shadow rule that holds its draft.
const DraftSuffix = ".draft"

// Trial is a shadow rule with its result: either the draft of an enforced rule, or a rule that is itself in shadow.
type Trial struct {
	Rule    string        `json:"rule" doc:"The id of the rule that enforcing writes."`
	Shadow  string        `json:"shadow" doc:"The id of the shadow rule: the same as rule, or with the suffix .draft."`
	Version int64         `json:"version" doc:"The last revision that changed either rule. Send it as If-Match."`
	Started time.Time     `json:"started" doc:"When the shadow rule's fields, other than its overrides, last changed."`
	Changes []rule.Change `json:"changes" nullable:"false" doc:"What enforcing would change."`
	Result  TrialResult   `json:"result"`
}

// TrialResult counts the checks that a shadow rule matched. It excludes earlier versions of the rule.
type TrialResult struct {
	From        time.Time `json:"from" doc:"The start of the counted range, at most 30 days ago."`
	Checks      int64     `json:"checks"`
	WouldRefuse int64     `json:"would_refuse"`
}
