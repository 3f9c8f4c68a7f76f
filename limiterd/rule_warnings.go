package limiterd

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/internal/periodic"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/identity"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/envoy"
)

const (
	// ruleWarningInterval is how often the revision is polled. An unchanged one costs an atomic load.
	ruleWarningInterval = time.Second
	// maxScannedOverrides bounds the scan of a rule, which may have a million overrides on the same few attributes.
	maxScannedOverrides = 100
	// maxListedRules keeps a warning to one readable line.
	maxListedRules = 10
	// statusAttribute is what other limiters call the response status, which no check has.
	statusAttribute = "status"
)

// identityEntryPoint is an entry point that takes its attributes from identity sources.
type identityEntryPoint struct {
	name     string
	identity *identity.Config
	isInUse  func() bool
}

// ruleWarner logs the rules that cannot work as written on this worker. One goroutine uses it.
type ruleWarner struct {
	limiter     *limiter.Limiter
	logger      *slog.Logger
	entryPoints []identityEntryPoint
	// meteredUnits are the units that --llm supplies, or nil without it.
	meteredUnits []string

	scannedRevision int64
	// ruleIDs has, for each attribute, the rules of scannedRevision that use it.
	ruleIDs map[string][]string
	// logged has the rules that each warning last listed, so that it is repeated only when they change.
	logged map[warningKey]string
	// unmeteredUnits are the units of scannedRevision that --llm does not supply.
	unmeteredUnits map[string]bool
}

type warningKey struct{ entryPoint, attribute string }

func (w *ruleWarner) run(ctx context.Context) { periodic.Run(ctx, ruleWarningInterval, w.logWarnings) }

func (w *ruleWarner) logWarnings() {
	if revision := w.limiter.Revision(); revision != w.scannedRevision {
		w.scannedRevision = revision
		w.ruleIDs = groupRulesByAttribute(w.limiter.Rules())
		maps.DeleteFunc(w.logged, func(key warningKey, _ string) bool { return w.ruleIDs[key.attribute] == nil })
		if w.meteredUnits != nil {
			w.logUnmeteredUnits()
		}
	}
	for attribute := range w.ruleIDs {
		if attribute == statusAttribute {
			w.logOnce(warningKey{attribute: attribute}, "rules match on status, but a check precedes the response: they see only a custom attribute of that name")
			continue
		}
		for _, entryPoint := range w.entryPoints {
			if entryPoint.isInUse() && !entryPoint.identity.Supplies(attribute) && !w.mayComeFromDirectory(attribute) {
				message := fmt.Sprintf("rules use an attribute that no source supplies to %s: %s", entryPoint.name, describeFix(attribute))
				w.logOnce(warningKey{entryPoint.name, attribute}, message)
			}
		}
	}
}

// logUnmeteredUnits warns once about each unit that is charged only if the upstream reports it.
func (w *ruleWarner) logUnmeteredUnits() {
	unmetered := map[string]bool{}
	for r := range w.limiter.Rules() {
		for _, unit := range listChargedUnits(r) {
			if slices.Contains(w.meteredUnits, unit) || unmetered[unit] {
				continue
			}
			unmetered[unit] = true
			if !w.unmeteredUnits[unit] {
				w.logger.Warn("a rule charges a unit that --llm does not meter, so only the upstream's Weir-Units can supply it: "+
					rule.SuggestName(unit, w.meteredUnits), "unit", unit, "rule", r.ID)
			}
		}
	}
	w.unmeteredUnits = unmetered
}

// listChargedUnits returns the units of r's weights or, if it has none, its own.
func listChargedUnits(r *rule.Rule) (units []string) {
	if r.Unit == "" || r.Action == rule.Off {
		return nil
	}
	for _, cost := range r.Costs {
		units = slices.AppendSeq(units, maps.Keys(cost.Weights))
	}
	if len(units) == 0 {
		return []string{r.Unit}
	}
	return units
}

// mayComeFromDirectory assumes that a directory with tenants supplies every attribute that it can hold.
func (w *ruleWarner) mayComeFromDirectory(attribute string) bool {
	d := w.limiter.Directory()
	return d != nil && d.CountTenants() > 0 && !rule.IsCredential(attribute)
}

func (w *ruleWarner) logOnce(key warningKey, message string) {
	ids := w.ruleIDs[key.attribute]
	list := strings.Join(ids[:min(len(ids), maxListedRules)], ",")
	if w.logged[key] != list {
		w.logged[key] = list
		w.logger.Warn(message, "attribute", key.attribute, "rules", list, "rule_count", len(ids))
	}
}

func describeFix(attribute string) string {
	flag := "--attribute-from " + attribute + "=SOURCE"
	if slices.Contains(rule.BuiltinAttributes, attribute) {
		flag = "--" + attribute + "-from SOURCE"
	}
	return "set " + flag + "; a header: source also needs --trusted-proxy"
}

// groupRulesByAttribute skips rules that are off, and those that only Envoy's descriptors can match.
func groupRulesByAttribute(rules iter.Seq[*rule.Rule]) map[string][]string {
	ruleIDs := map[string][]string{}
	for r := range rules {
		if r.Action == rule.Off || r.Match[envoy.KeysAttribute] != nil || r.Match[envoy.DomainAttribute] != nil {
			continue
		}
		for _, attribute := range listUsedAttributes(r) {
			ruleIDs[attribute] = append(ruleIDs[attribute], r.ID)
		}
	}
	return ruleIDs
}

// listUsedAttributes returns the attributes without which r, or a part of it, never applies.
func listUsedAttributes(r *rule.Rule) []string {
	attributes := slices.Clone(r.Per)
	addMatch := func(match rule.Match) {
		for attribute, values := range match {
			if !slices.Contains(values, "") { // "" matches a request without the attribute
				attributes = append(attributes, attribute)
			}
		}
	}
	addMatch(r.Match)
	for _, exception := range r.Except {
		addMatch(exception)
	}
	for _, cost := range r.Costs {
		addMatch(cost.Match)
	}
	for _, ranking := range r.Priorities {
		addMatch(ranking.Match)
	}
	for i := range min(r.CountOverrides(), maxScannedOverrides) {
		addMatch(r.GetOverride(i).Match)
	}
	if r.Share != nil {
		attributes = append(attributes, r.Share.By)
	}
	slices.Sort(attributes)
	return slices.Compact(attributes)
}
