package protocol

import (
	"errors"
	"time"

	"github.com/weir-limiter/weir/limiter"
)

// CommandTimeout bounds the execution of a command. It allows many store round trips, and a user waits for it.
const CommandTimeout = 2 * time.Second

// Command asks a worker to explain a request, or to reset one of its counters.
type Command struct {
	ID string `json:"id"`
	// ResetRule names the rule whose counter is reset. Without it the request is explained.
	ResetRule string          `json:"reset,omitempty"`
	Request   limiter.Request `json:"request"`
	// QuotaQueries, when set, asks for their balances instead of an explanation.
	QuotaQueries []QuotaQuery `json:"quota_queries,omitempty"`
	// Units and IsEstimate are those of Request, whose JSON lacks them.
	Units      limiter.Units `json:"units,omitempty"`
	IsEstimate bool          `json:"estimate,omitempty"`
	// BanQuery, when set, asks for the bans that it selects. LiftBan, when set, is the ID of a ban to lift.
	BanQuery *limiter.BanQuery `json:"ban_query,omitempty"`
	LiftBan  string            `json:"lift_ban,omitempty"`
	// QuotaTenants, when set, asks for their quotas instead of an explanation. Request.Tier replaces their tiers.
	QuotaTenants []string `json:"quota_tenants,omitempty"`
	// MinRevision is the revision that a worker should enforce before it runs the command. The server waits for it.
	MinRevision int64 `json:"min_revision,omitempty"`
}

// IsForAllWorkers reports whether c changes state. Any other command needs only some workers of each region.
func (c *Command) IsForAllWorkers() bool { return c.ResetRule != "" || c.LiftBan != "" }

// CommandResult is a worker's reply to the command with the same ID.
type CommandResult struct {
	ID          string               `json:"id"`
	Explanation *limiter.Explanation `json:"explanation,omitempty"`
	// ErrorMessage is set on failure. Field is set too if a field of the request is invalid.
	ErrorMessage string        `json:"problem,omitempty"`
	Field        string        `json:"field,omitempty"`
	Bans         []limiter.Ban `json:"bans,omitempty"`
	// QuotaBalances has one entry for each of [Command.QuotaQueries].
	QuotaBalances []QuotaBalance `json:"quota_balances,omitempty"`
	// TenantQuotas has one entry for each of [Command.QuotaTenants].
	TenantQuotas [][]limiter.Quota `json:"tenant_quotas,omitempty"`
}

// Err returns the error of the command, or nil.
func (r *CommandResult) Err() error {
	switch {
	case r.ErrorMessage == "":
		return nil
	case r.Field != "":
		return &limiter.RequestError{Field: r.Field, Problem: r.ErrorMessage}
	}
	return errors.New(r.ErrorMessage)
}
