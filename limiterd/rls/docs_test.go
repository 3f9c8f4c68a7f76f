package rls

import (
	"encoding/json"
	"os"
	"regexp"
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3" // registers an "@type"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"    // registers an "@type"
	managerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3" // registers an "@type"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/weir-limiter/weir/internal/yamldoc"
)

var yamlBlock = regexp.MustCompile("(?ms)^```yaml\n(.*?)^```")

func TestManual_ConfigurationMatchesEnvoyProtos(t *testing.T) {
	page, err := os.ReadFile("../../docs/envoy.md")
	requireNoError(t, err)
	var manager managerv3.HttpConnectionManager
	var cluster clusterv3.Cluster
	var istioFilter managerv3.HttpFilter
	var istioHost routev3.VirtualHost
	for _, block := range yamlBlock.FindAllSubmatch(page, -1) {
		documents, loadErr := yamldoc.Load(block[1])
		if loadErr != nil {
			t.Fatalf("%s\nis not YAML: %s", block[1], loadErr.Problem)
		}
		for _, document := range documents {
			encoded := yamldoc.ToJSON(document)
			if yamldoc.Get(document, "http_filters") != nil {
				requireNoError(t, protojson.Unmarshal(encoded, &manager))
			}
			if yamldoc.Get(document, "load_assignment") != nil {
				requireNoError(t, protojson.Unmarshal(encoded, &cluster))
			}
			decodeIstioPatches(t, encoded, map[string]proto.Message{"HTTP_FILTER": &istioFilter, "VIRTUAL_HOST": &istioHost})
		}
	}
	requireNoError(t, manager.ValidateAll())
	requireNoError(t, cluster.ValidateAll())
	requireNoError(t, istioFilter.ValidateAll())
	expectEqual(t, "use_remote_address", manager.GetUseRemoteAddress().GetValue(), true)
	expectEqual(t, "rate_limits of Istio's virtual host", len(istioHost.GetRateLimits()), 1)
}

// decodeIstioPatches decodes the patches of an EnvoyFilter into the targets for their applyTo.
func decodeIstioPatches(t *testing.T, document []byte, targets map[string]proto.Message) {
	t.Helper()
	var filter struct {
		Spec struct {
			ConfigPatches []struct {
				ApplyTo string
				Patch   struct{ Value json.RawMessage }
			}
		}
	}
	requireNoError(t, json.Unmarshal(document, &filter))
	for _, patch := range filter.Spec.ConfigPatches {
		requireNoError(t, protojson.Unmarshal(patch.Patch.Value, targets[patch.ApplyTo]))
	}
}
