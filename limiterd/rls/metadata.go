package rls

import (
	"encoding/json"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/weir-limiter/weir/rule"
)

// appendDynamicMetadata appends dynamic_metadata with the fields of envoyproxy/ratelimit. It appends nothing unless
// a descriptor has a quota or a rule with metadata, because building it allocates.
func (c *call) appendDynamicMetadata(b []byte) []byte {
	hasQuota := slices.ContainsFunc(c.results, func(r result) bool { return r.quotaGroup != "" })
	if !hasQuota && !slices.ContainsFunc(c.results, func(r result) bool { return r.getMetadata() != nil }) {
		return b
	}
	fields := map[string]any{"domain": toValidUTF8(c.request.domain), "descriptors": c.describeDescriptors()}
	if c.request.hits != 0 {
		fields["hitsAddend"] = c.request.hits
	}
	if metadata := c.mergeAvailableMetadata(); len(metadata) > 0 {
		fields["metadata"] = metadata
	}
	if hasQuota {
		fields["passedBackends"] = c.listAvailableBackends()
	}
	// Neither call can fail: fields holds only JSON types and valid UTF-8.
	message, _ := structpb.NewStruct(fields)
	encoded, _ := proto.Marshal(message)
	return appendString(b, responseMetadata, viewString(encoded))
}

func (r *result) getMetadata() json.RawMessage {
	if r.rule == nil || r.rule.Envoy == nil {
		return nil
	}
	return r.rule.Envoy.Metadata
}

// describeDescriptors omits the values of credentials, because Envoy may write dynamic metadata to its access log.
func (c *call) describeDescriptors() []any {
	var descriptors []any
	for _, d := range c.request.descriptors {
		var entries []any
		for _, entry := range d.entries {
			if rule.IsCredential(strings.ToLower(entry.Name)) {
				entry.Value = "…"
			}
			entries = append(entries, toValidUTF8(entry.Name+"="+entry.Value))
		}
		fields := map[string]any{"entries": entries}
		if d.hasHits {
			fields["hitsAddend"] = d.hits
		}
		descriptors = append(descriptors, fields)
	}
	return descriptors
}

func (c *call) mergeAvailableMetadata() map[string]any {
	merged := map[string]any{}
	for i := range c.results {
		if r := &c.results[i]; r.getMetadata() != nil && c.isAvailable(r) {
			var metadata map[string]any
			_ = json.Unmarshal(r.getMetadata(), &metadata) // rule.Normalize has validated it
			mergeObjects(merged, metadata)
		}
	}
	return merged
}

// mergeObjects adds source to target recursively. In a conflict, target's value stays.
func mergeObjects(target, source map[string]any) {
	for name, value := range source {
		existing, exists := target[name]
		existingObject, bothObjects := existing.(map[string]any)
		if !exists {
			target[name] = value
		} else if object, isObject := value.(map[string]any); isObject && bothObjects {
			mergeObjects(existingObject, object)
		}
	}
}

// listAvailableBackends returns each backend and model that has an available descriptor, once. An empty list tells
// Envoy that all are exhausted.
func (c *call) listAvailableBackends() []any {
	var backends []any
	listed := map[[2]string]bool{}
	for i := range c.results {
		backend, model, found := c.request.descriptors[i].getBackend()
		if key := [2]string{backend, model}; found && !listed[key] && c.isAvailable(&c.results[i]) {
			listed[key] = true
			backends = append(backends, map[string]any{backendEntry: toValidUTF8(backend), modelEntry: toValidUTF8(model)})
		}
	}
	return backends
}

func toValidUTF8(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
