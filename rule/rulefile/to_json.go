package rulefile

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-faster/jx"
	"go.yaml.in/yaml/v3"

	"github.com/weir-limiter/weir/internal/yamldoc"
)

// toJSON converts a rule for the strict JSON decoder. Unless its field has another type, a scalar stays the literal
// text, so that YAML's implicit typing never changes 1.10, 007 or no.
func toJSON(source ruleSource) ([]byte, Errors) {
	c := converter{source: source}
	c.writeNode(source.node, "", asFields)
	return c.json.Bytes(), c.errors
}

type converter struct {
	source ruleSource
	json   jx.Encoder
	errors Errors
}

// valueType is the type of the scalars under a node.
type valueType int

const (
	asFields valueType = iota
	asText
	asCount
	asWeight
	asData // with YAML's implicit types
)

var fieldTypes = map[string]valueType{
	"match": asText, "except": asText,
	"limit": asCount, "burst": asCount, "cost": asCount, "subcounters": asCount, "max_size": asCount,
	"min": asCount, "max": asCount,
	"tiers": asCount, "weights": asWeight, "regions": asWeight,
	"case_sensitive": asData, "metadata": asData,
	"headers": asText,
}

func getFieldType(parent, name string) valueType {
	if parent == ".response" && name == "status" { // a status elsewhere may be a class, such as 4xx
		return asCount
	}
	return fieldTypes[name]
}

func (c *converter) writeNode(n *yaml.Node, field string, kind valueType) {
	switch {
	case kind == asData:
		c.json.Raw(yamldoc.ToJSON(n))
	case n.Kind == yaml.MappingNode:
		c.json.ObjStart()
		for name, value := range yamldoc.Entries(n) {
			c.json.FieldStart(name.Value)
			if kind == asFields {
				c.writeNode(value, field+"."+name.Value, getFieldType(field, name.Value))
			} else {
				c.writeNode(value, field, kind) // a weight's name may be a credential, so it is omitted from the path
			}
		}
		c.json.ObjEnd()
	case n.Kind == yaml.SequenceNode:
		c.json.ArrStart()
		for i, item := range n.Content {
			c.writeNode(item, field+"["+strconv.Itoa(i)+"]", kind)
		}
		c.json.ArrEnd()
	case yamldoc.IsNull(n):
		c.json.Null()
	case kind == asCount || kind == asWeight && jsonNumber.MatchString(n.Value):
		c.writeNumber(n, field, kind)
	default:
		c.json.Str(n.Value)
	}
}

var (
	jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$`)
	// groupedDigits is unambiguous: no locale writes a fraction with spaces, apostrophes or underscores.
	groupedDigits = regexp.MustCompile(`^[1-9]\d{0,2}([\p{Zs}'’]\d{3})+$|^[1-9]\d*(_\d+)+$`)
	// groupOrFraction is a thousand in some locales and one in others.
	groupOrFraction = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)
	notDigit        = regexp.MustCompile(`\D`)
)

func (c *converter) writeNumber(n *yaml.Node, field string, kind valueType) {
	text := strings.TrimPrefix(strings.TrimSpace(n.Value), "+")
	if groupedDigits.MatchString(text) {
		text = notDigit.ReplaceAllString(text, "")
	}
	problem := ""
	if kind == asCount && groupOrFraction.MatchString(text) {
		problem = fmt.Sprintf("%q is ambiguous: write %s or %s", text, notDigit.ReplaceAllString(text, ""), text[:len(text)-4])
	} else if !jsonNumber.MatchString(text) {
		problem = fmt.Sprintf("%.40q is ambiguous or not a number: write plain digits with no unit or leading zero, such as 1000000", n.Value)
	}
	if problem != "" {
		c.errors = append(c.errors, c.source.newError(n.Line, strings.TrimPrefix(field, "."), problem))
		text = "1" // a valid placeholder, so that the decoder reports no second error
	}
	c.json.Raw([]byte(text))
}
