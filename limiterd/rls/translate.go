package rls

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/weir-limiter/weir/internal/requestfield"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/envoy"
)

// unitNumbers holds the protocol's enum value for each of [envoy.Units]. Requests and responses use the same values.
var unitNumbers = func() (numbers []uint64) {
	for _, unit := range envoy.Units {
		numbers = append(numbers, uint64(rlsv3.RateLimitResponse_RateLimit_Unit_value[strings.ToUpper(unit.Name)]))
	}
	return numbers
}()

// translateDescriptors fills c.checks with one request per descriptor.
func (c *call) translateDescriptors() error {
	c.checks = c.checks[:0]
	c.attributes = c.attributes[:0]
	c.text = c.text[:0]
	for i := range c.request.descriptors {
		d := &c.request.descriptors[i]
		hits := max(c.request.hits, 1)
		if d.hasHits {
			hits = d.hits
		}
		c.checks = append(c.checks, limiter.Request{
			Cost:          int64(min(hits, math.MaxInt64)),
			Peek:          hits == 0 || c.request.quotaMode == modeCheck,
			DescribeLimit: true,
		})
		c.setAttributes(&c.checks[i], d.entries)
		if !d.hasLimit {
			continue
		}
		window := d.getWindow()
		if window == 0 {
			return fmt.Errorf("descriptors[%d].limit: needs a known unit, and a period of at most %s", i, rule.FormatWindow(rule.MaxWindow))
		}
		c.checks[i].AdHoc = limiter.AdHocLimit{Counter: c.encodeCounterName(d.entries), Limit: int64(d.requestsPerUnit), Window: window}
	}
	return nil
}

func (c *call) setAttributes(check *limiter.Request, entries envoy.Entries) {
	first := len(c.attributes)
	c.attributes = append(c.attributes,
		limiter.Attribute{Name: envoy.DomainAttribute, Value: c.request.domain},
		limiter.Attribute{Name: envoy.KeysAttribute, Value: c.retain(entries.AppendKeys(c.text))})
	c.attributes = entries.AppendAttributes(c.attributes)
	check.Attributes = c.attributes[first:]
	for _, entry := range entries {
		setBuiltin(check, entry)
	}
	for _, entry := range entries {
		if check.Key == "" && envoy.IsKeyAlias(entry.Name) {
			check.Key = entry.Value
		}
	}
}

// setBuiltin sets the field that an entry represents, unless an earlier entry has. It omits a value that the limiter
// would reject, because Envoy admits a request whose call fails.
func setBuiltin(check *limiter.Request, entry rule.Attribute) {
	name := toLowerName(entry.Name)
	value := entry.Value
	switch name {
	case rule.AttrKey:
		value = cmp.Or(envoy.ParseKey(value), envoy.EmptyValue)
	case "path", ":path":
		name = rule.AttrEndpoint
	case ":method":
		name = rule.AttrMethod
	case rule.AttrIP, "remote_address":
		name = rule.AttrIP
		if _, valid := rule.ParseAddress(value); !valid {
			return
		}
	case rule.AttrPriority:
		if rule.Priority(toLowerName(value)).Rank() < 0 {
			return
		}
	}
	if field := requestfield.FindBuiltin(check, name); field != nil && *field == "" {
		*field = value
	}
}

// toLowerName lowers text unless it is longer than every name that it is compared with.
func toLowerName(text string) string {
	if len(text) > len("remote_address") {
		return text
	}
	return strings.ToLower(text)
}

// retain stores grown, the result of appending to c.text, and returns the appended bytes as a string.
func (c *call) retain(grown []byte) string {
	appended := grown[len(c.text):]
	c.text = grown
	return viewString(appended)
}

// encodeCounterName prefixes each part with its length, so that different descriptors never have the same name.
func (c *call) encodeCounterName(entries envoy.Entries) string {
	appendPart := func(name []byte, part string) []byte {
		return append(binary.AppendUvarint(name, uint64(len(part))), part...)
	}
	name := appendPart(c.text, c.request.domain)
	for _, entry := range entries {
		name = appendPart(name, entry.Name)
		name = appendPart(name, entry.Value)
	}
	return c.retain(name)
}

// getWindow returns the period of a descriptor's own limit, or zero if it is invalid.
func (d *descriptor) getWindow() time.Duration {
	unitCount := max(d.unitMultiplier, 1)
	for i, unit := range envoy.Units {
		if d.unit == unitNumbers[i] && unitCount <= uint64(rule.MaxWindow/unit.Length) {
			return time.Duration(unitCount) * unit.Length
		}
	}
	return 0
}
