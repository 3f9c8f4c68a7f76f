package ruleform

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/weir-limiter/weir/rule"
)

// burstSeparator divides a tier's limit from its optional burst: "100 burst 500".
const burstSeparator = " burst "

func (f Form) addTiers(r *rule.Rule) {
	for _, name := range r.ListTierNames() {
		text := strconv.FormatInt(r.Tiers[name].Limit, 10)
		if burst := r.Tiers[name].Burst; burst != 0 {
			text += burstSeparator + strconv.FormatInt(burst, 10)
		}
		f.addRow("tiers", quote(name), text)
	}
}

func (p *parser) parseTiers() map[string]rule.TierLimit {
	tiers := map[string]rule.TierLimit{}
	for i, row := range p.Rows("tiers") {
		field := FormatRowField("tiers", i)
		name, err := unquote(row.Left)
		if _, isDuplicate := tiers[name]; isDuplicate {
			err = fmt.Errorf("%s is given twice", row.Left)
		}
		p.addError(field, err)
		limitText, burstText, hasBurst := strings.Cut(row.Right, burstSeparator)
		tier := rule.TierLimit{Limit: p.parseCount(field, limitText)}
		if hasBurst {
			tier.Burst = p.parseCount(field, burstText)
		}
		tiers[name] = tier
	}
	if len(tiers) == 0 {
		return nil
	}
	return tiers
}
