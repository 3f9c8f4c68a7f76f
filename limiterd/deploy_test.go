package limiterd

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.yaml.in/yaml/v3"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

// decodeManifest decodes the first YAML document of a file in deploy/.
func decodeManifest(t *testing.T, name string, manifest any) {
	text, err := os.ReadFile(filepath.Join("..", "deploy", name))
	testenv.RequireNoError(t, err)
	testenv.RequireNoError(t, yaml.Unmarshal(text, manifest))
}

// expectWorkingSettings parses a worker's settings as limiterd does. It verifies that gateways at the peer addresses
// may use forward-auth, and that gracePeriod covers the shutdown.
func expectWorkingSettings(t *testing.T, args []string, env map[string]string, gracePeriod time.Duration, peers ...string) {
	for name, value := range env {
		t.Setenv(name, value)
	}
	config := parseFlags(t, args...)
	if shutdown := config.DrainDelay + drainTimeout + closeTimeout; gracePeriod <= shutdown {
		t.Errorf("grace period = %s, expected more than %s", gracePeriod, shutdown)
	}

	w := startWorker(t, `rules: [{id: one, scope: ip, limit: 1, window: 1h}]`, Config{Identity: config.Identity, CheckToken: gatewayToken})
	for i, peer := range peers {
		server := w.newCheckServer(nil, prometheus.NewRegistry())
		listener := testclient.Listen(t)
		go func() { _ = server.Serve(testclient.RemapPeer(listener, peer)) }()
		t.Cleanup(func() { _ = server.Shutdown(context.Background()) })
		url := "http://" + listener.Addr().String() + "/forward-auth"
		client := fmt.Sprint("X-Forwarded-For: 10.9.9.", i)
		testclient.Get(t, url, client).Expect(t, 403, "--check-token")
		testclient.Get(t, url, client, "Weir-Token: "+gatewayToken).Expect(t, 200)
		testclient.Get(t, url, client, "Weir-Token: "+gatewayToken).Expect(t, 429)
	}
}

func TestDeploy_ComposeWorkers(t *testing.T) {
	var compose struct {
		Services map[string]struct {
			Environment     map[string]string
			StopGracePeriod time.Duration `yaml:"stop_grace_period"`
		}
	}
	decodeManifest(t, "compose.yaml", &compose)
	for _, name := range []string{"worker-1", "worker-2"} {
		worker := compose.Services[name]
		// The gateway addresses of Docker's default pools, and of Podman's.
		expectWorkingSettings(t, nil, worker.Environment, worker.StopGracePeriod, "172.18.0.1", "192.168.16.1", "10.89.0.1")
	}
}

func TestDeploy_HelmWorker(t *testing.T) {
	var statefulSet struct {
		Spec struct {
			Template struct {
				Spec struct {
					GraceSeconds int `yaml:"terminationGracePeriodSeconds"`
					Containers   [1]struct {
						Command []string
						Env     []struct{ Name, Value string }
					}
				}
			}
		}
	}
	manifests, err := exec.Command(testenv.RequireProgram(t, "helm"), "template", "../deploy/helm/weir",
		"--set", "image.repository=weir,image.tag=v1,worker.ruleMetrics=10").Output()
	testenv.RequireNoError(t, err)
	_, manifest, _ := strings.Cut(string(manifests), "\nkind: StatefulSet\n")
	testenv.RequireNoError(t, yaml.Unmarshal([]byte(manifest), &statefulSet))
	pod := statefulSet.Spec.Template.Spec
	env := map[string]string{}
	for _, variable := range pod.Containers[0].Env {
		env[variable.Name] = variable.Value
	}
	expectWorkingSettings(t, pod.Containers[0].Command[1:], env, time.Duration(pod.GraceSeconds)*time.Second,
		"10.244.1.7", "192.168.4.2", "100.96.0.3", "fd00:10:244::5")
}
