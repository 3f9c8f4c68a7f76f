package rule

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Count makes a rule count only the requests whose response has one of the statuses. Every request is charged at its
// check, and refunded when it is settled with another status.
type Count struct {
	Status []StatusPattern `json:"status"`
}

// StatusPattern is an HTTP status, such as "401", or a class of them, such as "4xx". In JSON a status is a number.
type StatusPattern string

// maxStatusPatterns is the number of distinct patterns: 500 statuses and 5 classes.
const maxStatusPatterns = 505

var (
	statusPatternSyntax = regexp.MustCompile(`^[1-5](\d\d|xx)$`)
	countSpec           = newObjectSpec[Count]("a mapping such as {status: [401, 403]}", nil)
)

// MarshalJSON writes a status as a number, and a class as a string.
func (p StatusPattern) MarshalJSON() ([]byte, error) {
	if status, err := strconv.Atoi(string(p)); err == nil {
		return json.Marshal(status)
	}
	return json.Marshal(string(p))
}

// Includes reports whether a response with the HTTP status counts.
func (c *Count) Includes(status int) bool {
	exact, class := StatusPattern(strconv.Itoa(status)), StatusPattern(strconv.Itoa(status/100)+"xx")
	return slices.Contains(c.Status, exact) || slices.Contains(c.Status, class)
}

func readCount(r *jsonReader) *Count {
	count := new(Count)
	r.readFields(countSpec, func(string) {
		count.Status = readOneOrMore(r, maxStatusPatterns, func(r *jsonReader) StatusPattern { return StatusPattern(r.readScalar()) })
	})
	return count
}

func (n *normalizer) normalizeCount(count Count, algorithm Algorithm) *Count {
	if algorithm == Concurrency {
		n.fail("concurrency releases its slot whatever the status: remove it, or use another algorithm")
	}
	n.inField("status", func() {
		if len(count.Status) == 0 {
			n.fail("missing: list the statuses that count, such as [401, 403] or 4xx")
		}
		count.Status = normalizeList(n, count.Status, maxStatusPatterns, func(pattern StatusPattern) StatusPattern {
			text := strings.ToLower(strings.TrimSpace(string(pattern)))
			if !statusPatternSyntax.MatchString(text) {
				n.fail("%q is not an HTTP status: use a number from 100 to 599, or a class such as 4xx", truncateText(text))
			}
			return StatusPattern(text)
		})
	})
	return &count
}

func (r *Rule) describeCount() string {
	if r.Count == nil {
		return ""
	}
	return "; only responses with status " + joinWords(r.Count.Status, "or") + " count"
}

func buildCountSchema() schema {
	status := schema{AnyOf: []schema{newRangeSchema("integer", 100, 599), {Type: "string", Pattern: statusPatternSyntax.String()}}}
	return newObjectSchema(map[string]schema{"status": newOneOrMoreSchema(status, maxStatusPatterns)}, "status").
		withDescription("Counts only responses with these statuses, such as [401, 403] or 4xx. Others are refunded when settled.")
}
