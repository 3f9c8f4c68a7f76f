package envoy

import (
	"encoding/json"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir-limiter/weir/internal/yamldoc"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/rulefile"
)

// node is one descriptor of a configuration. A domain is a node whose key is the domain's name.
type node struct {
	location                              rulefile.Error
	key, value                            string
	limit                                 *limit
	shadowMode, quotaMode, shareThreshold bool
	metadata                              json.RawMessage
	children                              []*node
}

// limit is a node's rate_limit.
type limit struct {
	requestsPerUnit uint32
	unit            Unit
	unlimited       bool
	name            string
	replaces        []string
}

func isWildcard(value string) bool { return strings.Contains(value, "*") }

// The fields of each level. envoyproxy/ratelimit accepts any of them at any level, and ignores misplaced ones.
var (
	rootFields = []string{"domain", "descriptors", "name"}
	nodeFields = []string{
		"key", "value", "rate_limit", "descriptors", "shadow_mode", "quota_mode", "share_threshold",
		"detailed_metric", "value_to_metric", "metadata",
	}
	limitFields   = []string{"unit", "requests_per_unit", "unlimited", "name", "replaces"}
	replaceFields = []string{"name"}
	allFields     = slices.Concat(rootFields, nodeFields, limitFields)
)

func readDomain(c cursor) *node {
	return &node{location: c.location, key: c.getField("domain").readName(), children: readNodes(c.getField("descriptors"), 1)}
}

func readNodes(list cursor, depth int) (nodes []*node) {
	if depth > MaxEntries && list.node != nil {
		list.fail("descriptors are nested more than %d deep", MaxEntries)
		return nil
	}
	for _, item := range list.readList() {
		if item.node == nil {
			item.fail("is empty: give it a key, or remove it")
		} else if item.expectMapping(nodeFields) {
			nodes = append(nodes, readNode(item, depth))
		}
	}
	return nodes
}

func readNode(c cursor, depth int) *node {
	n := &node{
		location:       c.location,
		key:            c.getField("key").readName(),
		value:          c.getField("value").readString(),
		shadowMode:     c.getField("shadow_mode").readBool(),
		quotaMode:      c.getField("quota_mode").readBool(),
		shareThreshold: c.getField("share_threshold").readBool(),
	}
	if isKeyEntry(n.key) {
		n.value = ParseKey(n.value)
	}
	if field := c.getField("rate_limit"); field.expectMapping(limitFields) {
		n.limit = readLimit(field)
	}
	if n.shareThreshold && !isWildcard(n.value) {
		c.getField("share_threshold").fail("needs a value with a * in it")
	}
	if n.quotaMode && n.limit != nil && (len(n.limit.replaces) > 0 || n.shadowMode) {
		c.getField("quota_mode").fail("cannot be imported together with replaces or shadow_mode: remove one")
	}
	for _, name := range []string{"detailed_metric", "value_to_metric"} {
		if field := c.getField(name); field.readBool() {
			field.warn("is left out, and changes no verdict: the dashboard lists the busiest values instead")
		}
	}
	if field := c.getField("metadata"); field.expectKind(yaml.MappingNode, "a mapping") {
		n.metadata = yamldoc.ToJSON(field.node)
	}
	n.children = readNodes(c.getField("descriptors"), depth+1)
	return n
}

func readLimit(c cursor) *limit {
	l := &limit{unlimited: c.getField("unlimited").readBool(), name: c.getField("name").readString()}
	count := c.getField("requests_per_unit")
	if count.node != nil && (count.node.ShortTag() != "!!int" || count.node.Decode(&l.requestsPerUnit) != nil) {
		count.fail("expected an integer from 0 to 4294967295, without quotes")
	}
	l.unit = readUnit(c.getField("unit"), l.unlimited)
	for _, entry := range c.getField("replaces").readList() {
		entry.expectMapping(replaceFields)
		field := entry.getField("name")
		replaced := field.readString()
		switch replaced {
		case "":
			field.fail("missing or empty: name the limit that is replaced")
		case l.name:
			field.fail("a limit can't replace itself: name another")
		}
		l.replaces = append(l.replaces, replaced)
	}
	return l
}

func readUnit(c cursor, unlimited bool) Unit {
	written := c.readString()
	var names []string
	for _, unit := range Units {
		if strings.EqualFold(written, unit.Name) {
			if unlimited {
				c.fail("an unlimited limit has no unit: remove one or the other")
			}
			return unit
		}
		names = append(names, unit.Name)
	}
	if !unlimited {
		c.fail("%.40q is not a unit: %s", written, rule.SuggestName(written, names))
	}
	return Unit{}
}
