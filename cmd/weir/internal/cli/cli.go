// Package cli implements the commands of weir that call a server or a worker, or that process rule files.
// It is a client of the REST API, and does not import the server.
//
// Kong derives each flag and its WEIR_* variable from a field's name, so renaming a field changes the interface.
package cli

import "github.com/alecthomas/kong"

// Commands is embedded in a kong grammar. Running a command requires a bound context.Context.
type Commands struct {
	Rules     rulesCommand     `cmd:"" help:"Manage rules as files: list, compare, try, apply and roll back."`
	Overrides overridesCommand `cmd:"" help:"Grant a subject another limit, or block it."`
	Bans      bansCommand      `cmd:"" help:"List and lift the bans that rules have started."`
	Tenants   tenantsCommand   `cmd:"" help:"Manage the tenants, with their tiers and billing anchors."`
	Keys      keysCommand      `cmd:"" help:"Manage the API keys that identify tenants."`
	Quotas    quotasCommand    `cmd:"" help:"Show one tenant's quotas, or who is near a quota."`
	Check     checkCommand     `cmd:"" help:"Send one check to a worker. Exits with 1 if it is refused, and 2 on an error."`
	Explain   explainCommand   `cmd:"" help:"Show how each rule evaluates a request, without charging it."`
	Tail      tailCommand      `cmd:"" help:"Stream a sample of the fleet's decisions."`
	Refusals  refusalsCommand  `cmd:"" help:"List who was refused, per minute and rule. By default, over the last day."`
	Usage     usageCommand     `cmd:"" help:"Show or export the admitted cost per tenant and rule."`
	Audit     auditCommand     `cmd:"" help:"List the audit log, newest first."`
	Import    importCommand    `cmd:"" help:"Convert another limiter's configuration to rules."`
}

// predicateError is an error of a command that uses exit status 1 for "false", as diff does.
type predicateError struct{ error }

func (predicateError) ExitCode() int { return 2 }

// exitWithPredicate ends such a command: with status 0 if isTrue, 1 if not, and 2 if err is set.
func exitWithPredicate(k *kong.Context, isTrue bool, err error) error {
	if err != nil {
		return predicateError{err}
	}
	if !isTrue {
		k.Exit(1)
	}
	return nil
}
