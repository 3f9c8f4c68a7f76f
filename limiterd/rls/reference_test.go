package rls

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule/envoy"
	"github.com/weir-limiter/weir/rule/rulefile"
)

// modelNode is a descriptor of a configuration, in a reference model of envoyproxy/ratelimit.
type modelNode struct {
	Key      string       `json:"key"`
	Value    string       `json:"value"`
	Limit    *modelLimit  `json:"rate_limit"`
	Shadow   bool         `json:"shadow_mode"`
	Shared   bool         `json:"share_threshold"`
	Children []*modelNode `json:"descriptors"`
}

type modelLimit struct {
	Unit      string              `json:"unit"`
	PerUnit   uint32              `json:"requests_per_unit"`
	Unlimited bool                `json:"unlimited"`
	Name      string              `json:"name"`
	Replaces  []map[string]string `json:"replaces"`
}

// findChild returns the child with the exact value, else the first matching wildcard, else the one without a value.
func (n *modelNode) findChild(entry *commonv3.RateLimitDescriptor_Entry) *modelNode {
	for _, matches := range []func(value string) bool{
		func(value string) bool { return value != "" && value == entry.GetValue() },
		func(value string) bool {
			pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(value), `\*`, ".*") + "$"
			return strings.Contains(value, "*") && regexp.MustCompile(pattern).MatchString(entry.GetValue())
		},
		func(value string) bool { return value == "" },
	} {
		for _, child := range n.Children {
			if child.Key == entry.GetKey() && matches(child.Value) {
				return child
			}
		}
	}
	return nil
}

// findLimit returns the limited node that a descriptor ends on, if any, and the name of its counter.
func (n *modelNode) findLimit(d *commonv3.RateLimitDescriptor) (*modelNode, string) {
	counter := ""
	for _, entry := range d.GetEntries() {
		if n = n.findChild(entry); n == nil {
			return nil, ""
		}
		value := entry.GetValue()
		if n.Shared {
			value = n.Value
		}
		counter += fmt.Sprintf("%q%q", entry.GetKey(), value)
	}
	if n.Limit == nil {
		return nil, ""
	}
	return n, counter
}

// decide differs from envoyproxy/ratelimit only in not charging a rejected call of cost 1. It adds to used, and
// returns the expected status of each descriptor with an enforced limit, and whether the call is admitted.
func (n *modelNode) decide(request *rlsv3.RateLimitRequest, used map[string]uint32) (statuses map[int]modelStatus, admitted bool) {
	replaced := map[string]bool{}
	for _, d := range request.GetDescriptors() {
		if found, _ := n.findLimit(d); found != nil {
			for _, other := range found.Limit.Replaces {
				replaced[other["name"]] = true
			}
		}
	}
	cost := max(request.GetHitsAddend(), 1)
	charges := map[string]uint32{}
	admitted = true
	enforced := map[int]*modelNode{}
	counters := map[int]string{}
	for i, d := range request.GetDescriptors() {
		found, counter := n.findLimit(d)
		if found == nil || found.Limit.Unlimited || found.Shadow || replaced[found.Limit.Name] {
			continue
		}
		enforced[i] = found
		counters[i] = counter
		charges[counter] += cost
		admitted = admitted && used[counter]+charges[counter] <= found.Limit.PerUnit
	}
	statuses = map[int]modelStatus{}
	for i, found := range enforced {
		status := modelStatus{name: found.Limit.Name, overLimit: used[counters[i]]+charges[counters[i]] > found.Limit.PerUnit}
		if !status.overLimit {
			status.remaining = found.Limit.PerUnit - used[counters[i]]
			if admitted || cost > 1 {
				status.remaining -= charges[counters[i]]
			}
		}
		statuses[i] = status
	}
	if admitted || cost > 1 {
		for counter, charge := range charges {
			used[counter] += charge
		}
	}
	return statuses, admitted
}

type modelStatus struct {
	name      string
	overLimit bool
	remaining uint32
}

// Keys include built-in names, whose values Weir normalizes, credentials, and a key with the separator of envoy.keys.
var (
	modelKeys = rapid.SampledFrom([]string{"a", "a", "api_key", "api_key", "token", "endpoint", "ip", "a,b"})
	modelText = rapid.SampledFrom([]string{"x", "xy", "y", "X", "/x/", "", "x/y"})
	modelName = rapid.SampledFrom([]string{"p", "q", "r"})
)

func drawNodes(t *rapid.T, depth int) (nodes []*modelNode) {
	for range rapid.IntRange(1, 5).Draw(t, "nodes") {
		n := &modelNode{Key: modelKeys.Draw(t, "key")}
		n.Value = rapid.OneOf(rapid.Just(""), modelText, rapid.SampledFrom([]string{"*", "x*", "*y", "x*y", "*x*"})).Draw(t, "value")
		if slices.ContainsFunc(nodes, func(other *modelNode) bool { return other.Key == n.Key && other.Value == n.Value }) {
			continue
		}
		n.Shared = strings.Contains(n.Value, "*") && rapid.Bool().Draw(t, "shared")
		if kind := rapid.IntRange(0, 7).Draw(t, "kind"); kind < 7 {
			n.Limit = &modelLimit{Unit: "year", PerUnit: rapid.Uint32Range(0, 6).Draw(t, "limit"), Name: modelName.Draw(t, "name")}
			if other := modelName.Draw(t, "replaced"); other != n.Limit.Name && rapid.Bool().Draw(t, "replaces") {
				n.Limit.Replaces = []map[string]string{{"name": other}}
			}
			n.Shadow = kind == 5
			if kind == 6 {
				n.Limit.Unit = ""
				n.Limit.Unlimited = true
			}
		}
		if depth < 3 && rapid.Bool().Draw(t, "nested") {
			n.Children = drawNodes(t, depth+1)
		}
		nodes = append(nodes, n)
	}
	return nodes
}

// drawDescriptor follows the configuration's keys nine times in ten, so that deep limits are reached.
func drawDescriptor(t *rapid.T, n *modelNode) *commonv3.RateLimitDescriptor {
	var pairs []string
	for len(pairs) == 0 || len(pairs) < 8 && rapid.Bool().Draw(t, "deeper") {
		key := modelKeys.Draw(t, "key")
		if len(n.Children) > 0 && rapid.IntRange(0, 9).Draw(t, "off_tree") < 9 {
			n = rapid.SampledFrom(n.Children).Draw(t, "node")
			key = n.Key
		}
		pairs = append(pairs, key, modelText.Draw(t, "value"))
	}
	return newDescriptor(pairs...)
}

func TestImportedRules_EqualReferenceModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		root := &modelNode{Children: drawNodes(t, 1)}
		config, _ := json.Marshal(map[string]any{"domain": "edge", "descriptors": root.Children})
		l := limiter.New(limiter.Config{MaxKeys: 10_000})
		defer l.Close(context.Background())
		rules, _, err := envoy.Import([]rulefile.File{{Name: "config", Data: config}})
		if err != nil || l.SetRules(rules...) != nil {
			t.Fatalf("%v\n%s", err, config)
		}
		var c call
		used := map[string]uint32{}
		for range 60 {
			request := &rlsv3.RateLimitRequest{Domain: "edge", HitsAddend: rapid.Uint32Range(0, 2).Draw(t, "hits")}
			for range rapid.IntRange(1, 3).Draw(t, "descriptors") {
				request.Descriptors = append(request.Descriptors, drawDescriptor(t, root))
			}
			c.request.message, _ = proto.Marshal(request)
			var response rlsv3.RateLimitResponse
			if err := c.decide(context.Background(), l); err != nil || proto.Unmarshal(c.encodeResponse(0).message, &response) != nil {
				t.Fatalf("%v: %v", request, err)
			}
			statuses, admitted := root.decide(request, used)
			if admitted != (response.GetOverallCode() == codeOK) {
				t.Fatalf("response = %v, expected admitted = %t\n%s\n%v", &response, admitted, config, request)
			}
			for i, expected := range statuses {
				status := response.GetStatuses()[i]
				actual := modelStatus{status.GetCurrentLimit().GetName(), status.GetCode() == codeOverLimit, status.GetLimitRemaining()}
				if actual != expected {
					t.Fatalf("statuses[%d] = %+v, expected %+v\n%s\n%v", i, actual, expected, config, request)
				}
			}
		}
	})
}
