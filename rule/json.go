package rule

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/go-faster/jx"

	"github.com/weir-limiter/weir/internal/chunklist"
)

// UnmarshalJSON reads a rule strictly. An unknown or repeated field, a wrong type or a missing limit gives
// [FieldErrors]. The values are validated by [Rule.Normalize].
func (r *Rule) UnmarshalJSON(data []byte) error { return readJSON(data, r, readRule) }

// UnmarshalJSON reads an override strictly, as [Rule.UnmarshalJSON] does.
func (o *Override) UnmarshalJSON(data []byte) error { return readJSON(data, o, readOverride) }

// UnmarshalJSON reads a match. Numbers and booleans are kept as their text.
func (m *Match) UnmarshalJSON(data []byte) error { return readJSON(data, m, readMatch) }

// UnmarshalJSON reads a mode or a mapping of shares.
func (g *Regions) UnmarshalJSON(data []byte) error { return readJSON(data, g, readRegions) }

// DecodeRules reads {"rules":[…]} strictly, with fields named like rules[3].limit. The list must be there.
// A "revision" or "$schema" beside it is ignored, so that an API response is a valid request.
func DecodeRules(data []byte) ([]Rule, error) { return decodeDocument(data, documentSpec, readRule) }

func decodeDocument(data []byte, spec *objectSpec, read func(*jsonReader) Rule) (rules []Rule, err error) {
	err = readJSON(data, &rules, func(r *jsonReader) (list []Rule) {
		r.readFields(spec, func(name string) {
			if name == "rules" {
				list = readList(r, MaxRules, read)
			} else {
				r.skipValue()
			}
		})
		return list
	})
	return rules, err
}

// MarshalJSON writes a single value without a list.
func (v Values) MarshalJSON() ([]byte, error) { return marshalOneOrMore(v) }

// MarshalJSON writes a single match without a list.
func (m Matches) MarshalJSON() ([]byte, error) { return marshalOneOrMore(m) }

func marshalOneOrMore[T any](list []T) ([]byte, error) {
	if len(list) == 1 {
		return json.Marshal(list[0])
	}
	return json.Marshal(append([]T{}, list...))
}

// MarshalJSON writes the shares if there are any, else the mode.
func (g Regions) MarshalJSON() ([]byte, error) {
	if g.Shares != nil {
		return json.Marshal(g.Shares)
	}
	return json.Marshal(g.Mode)
}

const limitHint = "say how much is allowed in a window; 0 refuses everything"

var (
	documentSpec = &objectSpec{
		expected: "a mapping with a list named rules",
		names:    []string{"rules", "revision", "$schema"},
		required: map[string]string{"rules": "give the list of rules, or [] for none"},
	}
	ruleSpec     = newObjectSpec[Rule]("a rule, with scope, limit and window", map[string]string{"limit": limitHint})
	overrideSpec = newObjectSpec[Override]("an override, with match and limit", map[string]string{"limit": limitHint})
	costSpec     = newObjectSpec[Cost]("a mapping with match and cost", nil)
	rankingSpec  = newObjectSpec[Ranking]("a mapping with match and priority", nil)
	envoySpec    = newObjectSpec[EnvoyReply]("a mapping with name or metadata", nil)
	shareSpec    = newObjectSpec[Share]("a mapping such as {by: tenant}", nil)
)

func readRule(r *jsonReader) (rule Rule) {
	r.readFields(ruleSpec, func(name string) {
		if text := rule.findStringField(name); text != nil {
			*text = r.readScalar()
			return
		}
		switch name {
		case "limit":
			rule.Limit = r.readInteger()
		case "burst":
			rule.Burst = readBurst(r)
		case "subcounters":
			rule.Subcounters = int(r.readInteger())
		case "per":
			rule.Per = readOneOrMore(r, MaxMatchAttributes, (*jsonReader).readString)
		case "match":
			rule.Match = readMatch(r)
		case "except":
			rule.Except = readOneOrMore(r, MaxListEntries, readMatch)
		case "case_sensitive":
			rule.CaseSensitive = r.readBool()
		case "envoy":
			rule.Envoy = readEnvoyReply(r)
		case "response":
			rule.Response = readResponse(r)
		case "regions":
			rule.Regions = readRegions(r)
		case "replaces":
			rule.Replaces = readOneOrMore(r, MaxListEntries, (*jsonReader).readScalar)
		case "costs":
			rule.Costs = readList(r, MaxListEntries, readCost)
		case "tiers":
			rule.Tiers = readTiers(r)
		case "overrides":
			if r.packsOverrides {
				rule.packedOverrides = chunklist.New(readList(r, MaxOverrides, readPackedOverride))
			} else {
				rule.Overrides = readList(r, MaxOverrides, readOverride)
			}
		case "adaptive":
			rule.Adaptive = readAdaptive(r)
		case "priorities":
			rule.Priorities = readList(r, MaxListEntries, readRanking)
		case "queue":
			rule.Queue = readQueue(r)
		case "ban":
			rule.Ban = readBan(r)
		case "count":
			rule.Count = readCount(r)
		case "share":
			rule.Share = readShare(r)
		}
	})
	return rule
}

// findStringField returns the string field with that name, or nil.
func (r *Rule) findStringField(name string) *string {
	switch name {
	case "id":
		return &r.ID
	case "description":
		return &r.Description
	case "namespace":
		return &r.Namespace
	case "scope":
		return (*string)(&r.Scope)
	case "window":
		return (*string)(&r.Window)
	case "unit":
		return &r.Unit
	case "timezone":
		return &r.Timezone
	case "algorithm":
		return (*string)(&r.Algorithm)
	case "purpose":
		return (*string)(&r.Purpose)
	case "consistency":
		return (*string)(&r.Consistency)
	case "on_failure":
		return (*string)(&r.OnFailure)
	case "action":
		return (*string)(&r.Action)
	}
	return nil
}

// readBurst rejects an explicit 0, which means no burst but would silently select the default, the largest.
func readBurst(r *jsonReader) int64 {
	errorCount := len(r.errors)
	burst := r.readInteger()
	if burst == 0 && len(r.errors) == errorCount {
		r.fail("a burst of 0 would admit nothing: use 1 to space requests evenly, or leave it out for the default")
	}
	return burst
}

func readMatch(r *jsonReader) Match {
	match := Match{}
	r.readEntries("a mapping of attributes to values, such as {tier: free}", func(name string) {
		r.inField(name, func() {
			if _, repeated := match[name]; repeated {
				r.fail("given twice: list the values under one name")
			}
			match[name] = readOneOrMore(r, MaxMatchValues, readMatchValue)
		})
	})
	return match
}

func readMatchValue(r *jsonReader) string {
	if r.decoder.Next() == jx.Null {
		r.fail(`has no value: give one, or "" to match requests without this attribute`)
		r.skipValue()
		return ""
	}
	return r.readScalar()
}

func readOverride(r *jsonReader) (o Override) {
	r.readFields(overrideSpec, func(name string) {
		switch name {
		case "match":
			o.Match = readMatch(r)
		case "limit":
			o.Limit = r.readInteger()
		case "burst":
			o.Burst = readBurst(r)
		case "expires":
			o.Expires = readTime(r)
		case "reason":
			o.Reason = r.readScalar()
		}
	})
	return o
}

// timeLayouts are RFC 3339 and its spellings in YAML and SQL. A date alone is midnight UTC, as in YAML.
var timeLayouts = []string{
	time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", time.DateOnly,
}

var timeSeparators = strings.NewReplacer(" UTC", "Z", " Z", "Z", " +", "+", " -", "-", " ", "T")

func readTime(r *jsonReader) time.Time {
	instant, err := ParseTime(r.readScalar())
	if err != nil {
		r.fail("%v", err)
	}
	return instant
}

// ParseTime parses a time in a rule file: RFC 3339, one of its spellings in YAML and SQL, or a date.
func ParseTime(text string) (time.Time, error) {
	normalized := timeSeparators.Replace(strings.ToUpper(strings.TrimSpace(text)))
	for _, layout := range timeLayouts {
		if instant, err := time.Parse(layout, normalized); err == nil {
			return instant, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time with a zone: write it like 2031-01-31T18:00:00Z or 2031-01-31T18:00:00+01:00", truncateText(text))
}

func readRanking(r *jsonReader) (ranking Ranking) {
	r.readFields(rankingSpec, func(name string) {
		if name == "match" {
			ranking.Match = readMatch(r)
		} else {
			ranking.Priority = Priority(r.readString())
		}
	})
	return ranking
}

func readShare(r *jsonReader) *Share {
	share := new(Share)
	r.readFields(shareSpec, func(name string) {
		if name == "by" {
			share.By = r.readString()
		} else {
			share.Weights = readWeights(r, "a mapping of names to weights, such as {acme: 3}")
		}
	})
	return share
}

func readEnvoyReply(r *jsonReader) *EnvoyReply {
	reply := new(EnvoyReply)
	r.readFields(envoySpec, func(name string) {
		if name == "name" {
			reply.Name = r.readScalar()
		} else {
			raw, _ := r.decoder.Raw()
			reply.Metadata = bytes.Clone(raw)
		}
	})
	return reply
}

func readRegions(r *jsonReader) Regions {
	if r.decoder.Next() == jx.String {
		return Regions{Mode: RegionMode(r.readString())}
	}
	return Regions{Shares: readWeights(r, "demand, each, or shares such as {eu: 40, us: 60}")}
}

// readWeights omits the names from its errors, because they may be credentials.
func readWeights(r *jsonReader, expected string) map[string]float64 {
	weights := map[string]float64{}
	r.readEntries(expected, func(name string) {
		if _, repeated := weights[name]; repeated {
			r.fail("entry %d repeats an earlier name: keep one", len(weights)+1)
		}
		weights[name] = r.readNumber("a plain number for each name")
	})
	return weights
}
