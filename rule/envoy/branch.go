package envoy

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/weir-limiter/weir/rule"
)

// branch is the path from a domain to a node, with the rule that selects the descriptors that follow that path.
type branch struct {
	node    *node
	entries Entries
	rule    rule.Rule
}

// countValues returns the number of values that each child's rule copies.
func (b branch) countValues() int {
	count := len(b.entries)
	for _, exception := range b.rule.Except {
		for _, values := range exception {
			count += len(values)
		}
	}
	return count
}

var invalidInID = regexp.MustCompile(`[^a-z0-9_]+`)

// setIdentity sets the rule's id and description. The id depends only on the branch, so that a repeated import keeps
// the counters. Neither contains a credential.
func (b *branch) setIdentity() {
	domain := b.rule.Match[DomainAttribute][0]
	steps := []string{domain}
	for _, entry := range b.entries {
		switch {
		case entry.Value == "":
			steps = append(steps, entry.Name)
		case isKeyEntry(entry.Name) || rule.IsCredential(entry.Name):
			steps = append(steps, entry.Name+"=…")
		default:
			steps = append(steps, entry.Name+"="+entry.Value)
		}
	}
	b.rule.Description = fmt.Sprintf("%s%.500s", descriptionPrefix, strings.Join(steps, " > "))
	for i, step := range steps {
		steps[i] = strings.Trim(invalidInID.ReplaceAllString(strings.ToLower(step), "-"), "-")
	}
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q", domain, b.entries))
	b.rule.ID = fmt.Sprintf("%.80s.%x", strings.Join(steps, "."), digest[:4])
	if b.node.quotaMode && b.node.limit != nil {
		b.rule.ID = QuotaPrefix + b.rule.ID
	} else if strings.HasPrefix(b.rule.ID, QuotaPrefix) {
		b.rule.ID = "_" + b.rule.ID
	}
}

// buildRules returns the rule for the branch's limit. In envoyproxy/ratelimit a limit replaces others even if it is in
// shadow mode or is itself replaced; in those cases a second, unlimited rule holds the replaces list.
func (b branch) buildRules(replacedIDs []string, isReplaced bool) []rule.Rule {
	l := b.node.limit
	r := b.rule
	if l.name != "" {
		r.Description += fmt.Sprintf(" (%.100s)", l.name)
	}
	unlimited := rule.Rule{
		ID: r.ID, Description: r.Description, Scope: r.Scope, Match: r.Match, Except: r.Except,
		Limit: rule.MaxLimit, Window: "1s", Consistency: rule.Local, Replaces: replacedIDs,
	}
	if l.unlimited {
		unlimited.Description += ", unlimited"
		return []rule.Rule{unlimited}
	}
	r.Algorithm = rule.FixedWindow
	r.Limit = int64(l.requestsPerUnit)
	r.Window = rule.FormatWindow(l.unit.Length)
	r.Envoy = &rule.EnvoyReply{Name: l.name, Metadata: b.node.metadata}
	if b.node.shadowMode {
		r.Action = rule.Shadow
	}
	if len(replacedIDs) == 0 || !b.node.shadowMode && !isReplaced {
		r.Replaces = replacedIDs
		return []rule.Rule{r}
	}
	unlimited.ID += ".replaces"
	unlimited.Description += ", only to replace other limits"
	return []rule.Rule{r, unlimited}
}
