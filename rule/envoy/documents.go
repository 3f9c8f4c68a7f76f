package envoy

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir-limiter/weir/internal/yamldoc"
)

const helmAdvice = "render a Helm chart with `helm template`, and import the output"

// readDocuments returns the domains in the YAML documents of data: bare, in ConfigMaps among other Kubernetes
// objects, or nested in Helm values. It uses only the file name and the diagnostics of c.
func readDocuments(c cursor, data []byte) (domains []*node) {
	c.location.Field = ""
	documents, err := yamldoc.Load(data)
	if err != nil {
		c.location.Line = err.Line
		c.fail("%s", err.Problem)
	}
	for _, document := range documents {
		domains = append(domains, readDocument(c.descend("", document, document.Line))...)
	}
	return domains
}

func readDocument(c cursor) (domains []*node) {
	switch c.getField("kind").readString() {
	case "List", "ConfigMapList":
		for _, item := range c.getField("items").readList() {
			domains = append(domains, readDocument(item)...)
		}
	case "ConfigMap":
		domains = readConfigMap(c.getField("data"))
	case "":
		domains = readBareDocument(c)
	default:
		if c.getField("apiVersion").node == nil { // a chart's value, such as kind: Deployment
			domains = searchHelmValues(c, map[*yaml.Node]bool{})
		}
	}
	return domains
}

func readBareDocument(c cursor) []*node {
	if c.node != nil && c.node.Kind == yaml.MappingNode && yamldoc.Get(c.node, "descriptors") == nil {
		domains := searchHelmValues(c, map[*yaml.Node]bool{})
		// A configuration without descriptors has a domain, and at most a name or one misspelled field.
		const maxRootNodes = 2 * 2 // a name and a value per field
		if len(domains) > 0 || yamldoc.Get(c.node, "domain") == nil || len(c.node.Content) > maxRootNodes {
			return domains
		}
	}
	if !c.expectMapping(rootFields) {
		return nil
	}
	return []*node{readDomain(c)}
}

func readConfigMap(data cursor) (domains []*node) {
	if !data.expectKind(yaml.MappingNode, "a mapping of file names to their text") {
		return nil
	}
	for _, file := range data.iterateFields() {
		if text := file.readString(); strings.Contains(text, "domain") || strings.Contains(text, "descriptors") {
			domains = append(domains, readEmbeddedFile(file)...)
		} else {
			file.warn("is not a ratelimit configuration, and is left out")
		}
	}
	return domains
}

// readEmbeddedFile reads a file that is a string of another. The padding gives it the line numbers of the outer file.
func readEmbeddedFile(c cursor) []*node {
	return readDocuments(c, []byte(strings.Repeat("\n", c.location.Line)+c.node.Value))
}

var descriptorsField = regexp.MustCompile(`(?m)^\s*descriptors\s*:|"descriptors"\s*:`)

// searchHelmValues returns the configurations at any depth below c: mappings with a domain and descriptors, and strings
// that contain one. Charts differ in where they put them. visited skips the repetitions that aliases make.
func searchHelmValues(c cursor, visited map[*yaml.Node]bool) (domains []*node) {
	if c.node == nil || visited[c.node] {
		return nil
	}
	visited[c.node] = true
	c.inHelmValues = true
	switch {
	case c.node.Kind == yaml.ScalarNode && descriptorsField.MatchString(c.node.Value):
		return readEmbeddedFile(c)
	case c.getField("domain").node != nil && c.getField("descriptors").node != nil:
		return []*node{readDomain(c)}
	case c.node.Kind == yaml.SequenceNode:
		for _, item := range c.readList() {
			domains = append(domains, searchHelmValues(item, visited)...)
		}
	}
	for _, field := range c.iterateFields() {
		domains = append(domains, searchHelmValues(field, visited)...)
	}
	return domains
}
