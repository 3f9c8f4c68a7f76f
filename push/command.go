package push

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
)

const (
	// maxReasonLength, in characters, keeps an explanation within the message size limit: a rule's reason
	// quotes its match, which may list 100,000 values.
	maxReasonLength = 2000
	// quotaQueryConcurrency completes MaxQuotaReadings queries within CommandTimeout at a store round trip of 50 ms.
	quotaQueryConcurrency = 16
)

// runCommand executes command on l. Errors are returned in the result.
func runCommand(ctx context.Context, l *limiter.Limiter, command *protocol.Command) *protocol.CommandResult {
	ctx, cancel := context.WithTimeout(ctx, protocol.CommandTimeout)
	defer cancel()
	result := &protocol.CommandResult{ID: command.ID}
	var err error
	switch {
	case command.ResetRule != "":
		err = l.Reset(ctx, command.ResetRule, command.Request)
	case len(command.QuotaQueries) > 0:
		result.QuotaBalances = readQuotaBalances(ctx, l, command.QuotaQueries)
	case command.BanQuery != nil:
		result.Bans = l.ListBans(*command.BanQuery)
	case command.LiftBan != "":
		err = l.LiftBan(ctx, command.LiftBan)
		if errors.Is(err, limiter.ErrUnknownBan) {
			err = nil // another worker's lifting has arrived first, or the ban is another region's
		}
	case len(command.QuotaTenants) > 0:
		result.TenantQuotas, err = readTenantQuotas(ctx, l, command.QuotaTenants, command.Request.Tier)
	default:
		command.Request.Units = command.Units
		command.Request.IsEstimate = command.IsEstimate
		result.Explanation, err = explainRequest(ctx, l, command.Request)
	}
	if requestError, ok := errors.AsType[*limiter.RequestError](err); ok {
		result.Field = requestError.Field
		result.ErrorMessage = requestError.Problem
	} else if err != nil {
		result.ErrorMessage = err.Error()
	}
	return result
}

// explainRequest is [limiter.Limiter.Explain] with each reason truncated to maxReasonLength.
func explainRequest(ctx context.Context, l *limiter.Limiter, request limiter.Request) (*limiter.Explanation, error) {
	explanation, err := l.Explain(ctx, request)
	if err != nil {
		return nil, err
	}
	for i, verdict := range explanation.Rules {
		if truncated := fmt.Sprintf("%.*s", maxReasonLength, verdict.Why); truncated != verdict.Why {
			explanation.Rules[i].Why = truncated + "…"
		}
	}
	return &explanation, nil
}

// readQuotaBalances returns one balance per query, and spends nothing.
func readQuotaBalances(ctx context.Context, l *limiter.Limiter, queries []protocol.QuotaQuery) []protocol.QuotaBalance {
	balances := make([]protocol.QuotaBalance, len(queries))
	var group errgroup.Group
	group.SetLimit(quotaQueryConcurrency)
	for i := 0; i < len(queries) && ctx.Err() == nil; i++ {
		group.Go(func() error {
			balances[i] = readQuotaBalance(ctx, l, queries[i])
			return nil
		})
	}
	_ = group.Wait() // no task returns an error
	return balances
}

func readQuotaBalance(ctx context.Context, l *limiter.Limiter, query protocol.QuotaQuery) protocol.QuotaBalance {
	explanation, err := l.Explain(ctx, query.Request)
	if err != nil || explanation.Decision.Degraded {
		return protocol.QuotaBalance{}
	}
	index := slices.IndexFunc(explanation.Rules, func(v limiter.RuleVerdict) bool { return v.Applies && v.Rule == query.Rule })
	if index < 0 {
		return protocol.QuotaBalance{Known: true}
	}
	verdict := &explanation.Rules[index]
	return protocol.QuotaBalance{Known: true, Applies: true, Limit: verdict.Limit, Remaining: verdict.Remaining}
}

// readTenantQuotas returns the quotas of each tenant, and spends nothing.
func readTenantQuotas(ctx context.Context, l *limiter.Limiter, tenants []string, tier string) ([][]limiter.Quota, error) {
	quotas := make([][]limiter.Quota, len(tenants))
	var group errgroup.Group
	group.SetLimit(quotaQueryConcurrency)
	for i, tenant := range tenants {
		group.Go(func() (err error) {
			quotas[i], err = l.GetTenantQuotas(ctx, tenant, tier)
			return err
		})
	}
	return quotas, group.Wait()
}
