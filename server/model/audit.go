package model

import "time"

// AuditEvent is an action to record. Action has the form "token.create".
type AuditEvent struct {
	Action string `json:"action"`
	Target string `json:"target"`
	Detail string `json:"detail,omitempty"`
}

// AuditEntry is one row of the audit log.
type AuditEntry struct {
	ID      int64     `json:"id"`
	At      time.Time `json:"at"`
	Actor   string    `json:"actor"`
	Address string    `json:"address,omitempty"`
	AuditEvent
	Revision  int64    `json:"revision,omitempty" doc:"The revision that a rules.change created."`
	Rules     []string `json:"rules,omitempty" doc:"The ids of the first 20 affected rules."`
	RuleCount int      `json:"rule_count,omitempty" doc:"The number of affected rules."`
}

// AuditQuery selects audit entries. Empty fields select all.
type AuditQuery struct {
	// Actor is a case-insensitive substring of the actor's name.
	Actor string
	// Action is an action such as "token.create", or the part before its dot.
	Action string
	// Rule selects the revisions and counter resets of one rule.
	Rule string
	// Search is a case-insensitive substring of the target, detail or address.
	Search string
	// From is inclusive and To is exclusive.
	From, To time.Time
	// Before selects the entries with a lower ID.
	Before int64
	Limit  int
}

// AuditPage is one page of the audit log, newest first.
type AuditPage struct {
	Entries []AuditEntry `json:"entries" nullable:"false"`
}
