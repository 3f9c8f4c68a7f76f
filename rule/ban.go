package rule

import (
	"cmp"
	"time"
)

// Ban makes each refusal by a rule's limit start a ban of the subject, during which the rule refuses all its requests.
type Ban struct {
	// Durations are those of the first ban, the second and so on. The last one repeats.
	Durations []Window `json:"durations"`
	// ResetAfter is how long after the end of a ban the next one is a first ban again. Empty means
	// [DefaultBanResetAfter].
	ResetAfter Window `json:"reset_after,omitempty"`
}

const (
	// DefaultBanResetAfter is the default of [Ban.ResetAfter].
	DefaultBanResetAfter Window = "1d"
	// MaxBanDurations allows doubling from one second to [MaxWindow].
	MaxBanDurations = 32
)

var banSpec = newObjectSpec[Ban]("a mapping such as {durations: [5m, 1h]}", nil)

// ParseDurations returns the lengths of a normalized b, with its default.
func (b *Ban) ParseDurations() (durations []time.Duration, resetAfter time.Duration) {
	for _, duration := range b.Durations {
		durations = append(durations, duration.Length())
	}
	return durations, cmp.Or(b.ResetAfter, DefaultBanResetAfter).Length()
}

func readBan(r *jsonReader) *Ban {
	ban := new(Ban)
	readWindow := func(r *jsonReader) Window { return Window(r.readScalar()) }
	r.readFields(banSpec, func(name string) {
		if name == "durations" {
			ban.Durations = readOneOrMore(r, MaxBanDurations, readWindow)
		} else {
			ban.ResetAfter = readWindow(r)
		}
	})
	return ban
}

func (n *normalizer) normalizeBan(ban Ban) *Ban {
	n.inField("durations", func() {
		if len(ban.Durations) == 0 {
			n.fail("missing: say how long each ban lasts, such as [5m, 1h, 1d]")
		}
		ban.Durations = normalizeList(n, ban.Durations, MaxBanDurations, n.normalizeBanDuration)
	})
	if ban.ResetAfter != "" {
		n.inField("reset_after", func() { ban.ResetAfter = n.normalizeBanDuration(ban.ResetAfter) })
	}
	return &ban
}

func (n *normalizer) normalizeBanDuration(text Window) Window {
	duration, err := ParseWindow(string(text))
	if err != nil || duration.IsCalendar() {
		n.fail("%q is not a duration from %s to %s, such as 5m, 1h or 7d", truncateText(string(text)), FormatWindow(MinWindow), FormatWindow(MaxWindow))
	}
	return duration
}

// validateBanCombination rejects a ban on a rule that has no subject to ban, or whose refusals are no fault of it.
func (n *normalizer) validateBanCombination(r *Rule) {
	switch {
	case r.Ban == nil:
	case len(r.Per) == 0:
		n.failField("ban", "the rule has one counter for all callers, so it would ban them all: use a scope such as ip or user")
	case r.Algorithm == Concurrency || r.Purpose == Capacity || r.Share != nil || r.Queue != nil:
		n.failField("ban", "can't be combined with concurrency, purpose capacity, share or queue: ban in a separate rule")
	}
}

func (r *Rule) describeBan() string {
	if r.Ban == nil {
		return ""
	}
	text := "; exceeding it starts a ban of " + string(r.Ban.Durations[0])
	for _, duration := range r.Ban.Durations[1:] {
		text += ", then " + string(duration)
	}
	return text
}

func buildBanSchema() schema {
	return newObjectSchema(map[string]schema{
		"durations":   newOneOrMoreSchema(nameSchema, MaxBanDurations).withDescription("How long each ban lasts, such as [5m, 1h, 1d]. The last one repeats."),
		"reset_after": nameSchema.withDescription("How long after a ban the next one is a first ban again. The default is 1d."),
	}, "durations").withDescription("Bans a subject each time the limit refuses it.")
}
