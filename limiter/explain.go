package limiter

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/limiter/internal/ruleset"
	"github.com/weir-limiter/weir/rule"
)

// maxInapplicableRules bounds the rules that an explanation lists although they don't apply.
const maxInapplicableRules = 200

// Explanation is what every rule makes of a request.
type Explanation struct {
	Decision Decision `json:"decision"`
	// Rules lists those that apply first, then those that nearly do.
	Rules []RuleVerdict `json:"rules"`
	// Omitted counts the rules that don't apply and aren't listed.
	Omitted int `json:"omitted"`
}

// RuleVerdict is what one rule makes of a request. The numbers are set only if it applies.
type RuleVerdict struct {
	Rule         string `json:"rule"`
	Applies      bool   `json:"applies"`
	Why          string `json:"why"`
	Shadow       bool   `json:"shadow,omitempty"`
	Limit        int64  `json:"limit"`
	Remaining    int64  `json:"remaining"`
	Cost         int64  `json:"cost"`
	ResetSeconds int64  `json:"reset_seconds"`
	Refusal      Reason `json:"refusal,omitempty"`
}

// Explain says of each rule whether and why it applies to a request, and what the subject has left
// according to the store. It spends nothing.
func (l *Limiter) Explain(ctx context.Context, request Request) (Explanation, error) {
	e := l.acquireEvaluation()
	defer l.evaluations.Put(e)
	request.Peek = true
	e.forceStoreRead = true
	if err := e.matchRequest(&request); err != nil {
		return Explanation{}, err
	}
	matchesBeforeReplacing := slices.Clone(e.matches)
	e.run(ctx)
	explanation := Explanation{Rules: []RuleVerdict{}}
	e.buildDecision(0, &explanation.Decision)
	applies := map[*ruleset.Rule]bool{}
	for i := range e.matches {
		applies[e.matches[i].Rule] = true
		explanation.Rules = append(explanation.Rules, e.explainMatch(&e.matches[i]))
	}
	inapplicable := e.explainInapplicableRules(applies, matchesBeforeReplacing)
	explanation.Rules = append(explanation.Rules, inapplicable...)
	// An ad hoc limit applies without being one of the rules.
	explanation.Omitted = max(len(e.rules.Rules)-len(applies)-len(inapplicable), 0)
	return explanation, nil
}

func (e *evaluation) explainMatch(m *ruleMatch) RuleVerdict {
	config := m.Rule.Config
	why := "it matches every request"
	if len(config.Match) > 0 {
		why = "it matches " + config.Match.String()
	}
	if len(config.Per) > 0 {
		why += ", counted by " + strings.Join(config.Per, " and ")
	}
	if override, applies := e.selector.FindOverride(m.Rule, &e.requests[m.requestIndex].subject, e.time.Now); applies {
		why += ", under the override for " + override.Match.String()
	}
	if m.variant.Tier != "" {
		why += ", under the limit of tier " + m.variant.Tier
	}
	return RuleVerdict{
		Rule: config.ID, Applies: true, Why: why, Shadow: m.Rule.IsShadow, Refusal: m.refusal,
		Limit: m.getLimit(), Remaining: m.getRemaining(), Cost: clampToInt(m.Required),
		ResetSeconds: roundUpToSeconds(e.getTimeUntilFull(m).Duration()),
	}
}

// explainInapplicableRules lists first the rules whose match the request meets, and last those of other namespaces.
func (e *evaluation) explainInapplicableRules(applies map[*ruleset.Rule]bool, matches []ruleMatch) []RuleVerdict {
	var matching, mismatching, foreign []RuleVerdict
	for _, r := range e.rules.Rules {
		if applies[r] {
			continue
		}
		verdict := RuleVerdict{Rule: r.Config.ID, Shadow: r.IsShadow}
		if !r.Config.AppliesInNamespace(e.requests[0].subject.Namespace) {
			verdict.Why = "it applies only in namespace " + r.Config.Namespace
			foreign = append(foreign, verdict)
		} else if field, isMismatch := r.Matcher.FindMismatch(&e.requests[0].subject); !isMismatch {
			verdict.Why = e.explainExemption(r, matches)
			matching = append(matching, verdict)
		} else if len(mismatching) < maxInapplicableRules {
			name := field.Name()
			verdict.Why = fmt.Sprintf("its %s doesn't match %s", name, rule.Match{name: r.Config.Match[name]})
			mismatching = append(mismatching, verdict)
		}
	}
	verdicts := slices.Concat(matching, mismatching, foreign)
	return verdicts[:min(len(verdicts), maxInapplicableRules)]
}

// explainExemption says why a rule doesn't apply although the request meets its match.
func (e *evaluation) explainExemption(r *ruleset.Rule, matches []ruleMatch) string {
	subject := &e.requests[0].subject
	if r.IsOff {
		return "it is switched off"
	}
	if exception, isExempt := e.selector.FindException(r, subject); isExempt {
		return "it makes an exception for " + exception.String()
	}
	if _, missing := r.ComputeCounterID(subject); missing != nil {
		return fmt.Sprintf("it counts by %s, and the request has none", missing.Name())
	}
	for i := range matches {
		if other := matches[i].Rule; other.Replaces(r) {
			return other.Config.ID + " replaces it"
		}
	}
	return "the request has an ad hoc limit"
}
