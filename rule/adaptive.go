package rule

import "fmt"

// Adaptive moves the limit of a concurrency rule between Min and Max, by the latency and the overload responses that
// settlements show. The rule's Limit is the starting value.
type Adaptive struct {
	Min int64 `json:"min"`
	Max int64 `json:"max"`
}

var adaptiveSpec = newObjectSpec[Adaptive]("a mapping such as {min: 4, max: 500}", map[string]string{
	"min": "give the lowest limit, such as 4", "max": "give the highest limit, such as 500",
})

func readAdaptive(r *jsonReader) *Adaptive {
	adaptive := new(Adaptive)
	r.readFields(adaptiveSpec, func(name string) {
		if name == "min" {
			adaptive.Min = r.readInteger()
		} else {
			adaptive.Max = r.readInteger()
		}
	})
	return adaptive
}

// validateAdaptive checks r.Adaptive against the rest of r, which must have its defaults.
func (n *normalizer) validateAdaptive(r *Rule) {
	bounds := r.Adaptive
	switch {
	case r.Algorithm != Concurrency:
		n.fail("only a concurrency limit adapts: set algorithm to concurrency, or remove it")
	case bounds.Min < 1 || bounds.Min > MaxLogLimit:
		n.failField("min", "%d is out of range: use a number from 1 to %d", bounds.Min, MaxLogLimit)
	case bounds.Max < bounds.Min || bounds.Max > MaxLogLimit:
		n.failField("max", "%d is out of range: use a number from min (%d) to %d", bounds.Max, bounds.Min, MaxLogLimit)
	case r.Limit < bounds.Min || r.Limit > bounds.Max:
		n.fail("limit is the starting value, and %d is not between min (%d) and max (%d)", r.Limit, bounds.Min, bounds.Max)
	case r.Regions.Mode != EachRegion:
		n.fail("each region finds its own limit: set regions to each, or remove regions")
	}
}

func buildAdaptiveSchema() schema {
	return newObjectSchema(map[string]schema{
		"min": newRangeSchema("integer", 1, MaxLogLimit).withDescription("The lowest limit."),
		"max": newRangeSchema("integer", 1, MaxLogLimit).withDescription("The highest limit."),
	}, "min", "max").withDescription("Moves the limit of a concurrency rule by the backend's latency. The rule's limit is the starting value.")
}

func (r *Rule) describeAdaptive() string {
	if r.Adaptive == nil {
		return ""
	}
	return fmt.Sprintf("; the limit adapts to latency, between %d and %d", r.Adaptive.Min, r.Adaptive.Max)
}
