package rule

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// Describe returns two sentences about a normalized rule: its limit, with the maximum admitted in one window, and its
// behavior while Redis is down.
func (r Rule) Describe() string {
	r = r.WithDefaults()
	subject := r.describeSubject() + r.describeConditions()
	if r.Limit == 0 {
		subject = "every request" + r.describeConditions()
		if len(r.Per) > 0 {
			subject += " that carries " + joinWords(r.Per, "and")
		}
		return r.selectVerb("Refuses ", "refuse ") + subject + r.describeTiers() + r.describeOverrides() + "." + r.describeResponse()
	}
	return r.selectVerb("Limits ", "limit ") + subject + " to " + r.describeLimit() + r.describeAdaptive() + r.describeCount() + r.describeBan() + r.describeShedding() + r.describeQueue() + r.describeTiers() + r.describeOverrides() + ". " + r.describeFailureMode() + r.describeResponse()
}

func (r *Rule) selectVerb(enforced, infinitive string) string {
	switch r.Action {
	case Shadow:
		return "In shadow, so it only reports: would " + infinitive
	case Off:
		return "Switched off: would " + infinitive
	default:
		return enforced
	}
}

func (r *Rule) describeSubject() string {
	if len(r.Per) == 0 {
		return "all callers together"
	}
	names := make([]string, len(r.Per))
	for i, name := range r.Per {
		names[i] = cmp.Or(map[string]string{AttrIP: "client address", AttrKey: "API key"}[name], name)
	}
	if len(names) == 1 {
		return "each " + names[0]
	}
	return "each combination of " + joinWords(names, "and")
}

func (r *Rule) describeConditions() string {
	var clauses []string
	if r.Namespace != "" {
		clauses = append(clauses, "in namespace "+r.Namespace)
	}
	if len(r.Match) > 0 {
		clauses = append(clauses, "where "+r.Match.describe())
	}
	if len(r.Except) == 1 {
		clauses = append(clauses, "except where "+r.Except[0].describe())
	} else if len(r.Except) > 1 {
		clauses = append(clauses, "with "+formatThousands(int64(len(r.Except)))+" exceptions")
	}
	if r.CaseSensitive {
		clauses = append(clauses, "with case-sensitive endpoints")
	}
	if len(clauses) == 0 {
		return ""
	}
	return " (" + strings.Join(clauses, ", ") + ")"
}

// describe masks credentials, because a rule that was normalized without a secret still contains them.
func (m Match) describe() string {
	const maxListedValues = 3
	var clauses []string
	for _, name := range m.sortedNames() {
		if len(m[name]) > maxListedValues {
			clauses = append(clauses, fmt.Sprintf("%s is one of %s values", name, formatThousands(int64(len(m[name])))))
			continue
		}
		var values []string
		for _, value := range m[name] {
			if _, isFingerprint := ParseFingerprint(value); IsCredential(name) && value != "" && value != "*" && !isFingerprint {
				value = MaskKey(value)
			}
			values = append(values, cmp.Or(value, "absent"))
		}
		clauses = append(clauses, name+" is "+joinWords(values, "or"))
	}
	return joinWords(clauses, "and")
}

func (r *Rule) describeLimit() string {
	limit := r.formatAmount(r.Limit)
	rate := limit + " per " + r.Window.describe()
	switch {
	case r.Algorithm == Concurrency:
		return limit + " in flight at once; a slot that is never settled frees itself after " + string(r.Window)
	case r.Algorithm == SlidingLog:
		return rate + ", exactly, in any one window"
	case r.Algorithm == SlidingWindow:
		return rate + ", estimated over a sliding window, so about " + limit + " in any one window"
	case r.Algorithm == FixedWindow:
		if r.Window == BillingMonth {
			rate = limit + " per billing month, from its tenant's anchor in " + cmp.Or(r.Timezone, "UTC")
		} else if r.Window.IsCalendar() {
			rate = limit + " per calendar " + string(r.Window) + " in " + cmp.Or(r.Timezone, "UTC")
		}
		return rate + ", counted separately in each window, so up to " + formatThousands(2*r.Limit) + " can pass across a boundary"
	case r.Burst == 1:
		return rate + ", evenly spaced with no burst"
	}
	return rate + " with bursts of " + formatThousands(r.Burst) + ", so up to " + formatThousands(r.Limit+r.Burst) + " can pass in one window after an idle period"
}

func (r *Rule) describeShedding() string {
	text := ""
	if r.Purpose == Capacity {
		text = "; it sheds the lowest priority first and never refuses critical"
	}
	if r.Share != nil {
		text += "; when busy it is shared fairly by " + r.Share.By
	}
	return text
}

func (r *Rule) describeOverrides() string {
	switch r.CountOverrides() {
	case 0:
		return ""
	case 1:
		return "; 1 override sets another limit"
	}
	return "; " + formatThousands(int64(r.CountOverrides())) + " overrides set other limits"
}

func (r *Rule) describeFailureMode() string {
	switch {
	case r.Consistency == Local:
		return "Each worker counts alone with the whole limit, so Redis being down changes nothing."
	case r.OnFailure == FailClosed:
		return "While Redis is down, requests that need it are refused."
	case r.OnFailure == FailLocal:
		return "While Redis is down, each worker enforces its own share of the limit."
	}
	return "While Redis is down, each worker allows the whole limit, so nobody under it is refused."
}

// describe formats a window to follow "per": "minute", "30 seconds".
func (w Window) describe() string {
	count := strings.TrimRight(string(w), "dhms")
	unit := map[string]string{"ms": "millisecond", "s": "second", "m": "minute", "h": "hour", "d": "day"}[string(w)[len(count):]]
	switch {
	case w.IsCalendar() || unit == "":
		return string(w)
	case count == "1":
		return unit
	}
	return count + " " + unit + "s"
}

func formatThousands(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
