package deploy

import (
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/weir-limiter/weir/internal/testenv"
)

const chartPath = "../../deploy/helm/weir"

// runHelm gives helm an empty environment, so that it cannot reach a cluster of the user's.
func runHelm(t *testing.T, args ...string) (output string, err error) {
	command := exec.CommandContext(t.Context(), testenv.RequireProgram(t, "helm"), args...)
	command.Env = []string{"HOME=" + t.TempDir()}
	combined, err := command.CombinedOutput()
	return string(combined), err
}

func runHelmOnChart(t *testing.T, args ...string) (output string) {
	t.Helper()
	output, err := runHelm(t, slices.Concat(args, []string{chartPath, "--set", "image.repository=registry.example.com/weir,image.tag=v1"})...)
	if err != nil {
		t.Fatalf("helm %q: %v\n%s", args, err, output)
	}
	return output
}

// createManifests creates each manifest as a dry run with strict field validation, and returns the kinds.
func createManifests(server apiServer, manifests string) (kinds []string, err error) {
	for _, manifest := range strings.Split(manifests, "---\n")[1:] {
		var object struct {
			APIVersion string `yaml:"apiVersion"`
			Kind       string
		}
		if err := yaml.Unmarshal([]byte(manifest), &object); err != nil {
			return nil, err
		}
		group := strings.Replace("/apis/"+object.APIVersion, "/apis/v1", "/api/v1", 1)
		resource := strings.Replace(strings.ToLower(object.Kind)+"s", "policys", "policies", 1)
		if _, err := server.callAPI(http.MethodPost, group+"/namespaces/weir/"+resource+"?dryRun=All&fieldValidation=Strict", manifest); err != nil {
			return nil, err
		}
		kinds = append(kinds, object.Kind)
	}
	slices.Sort(kinds)
	return slices.Compact(kinds), nil
}

func TestChart_AcceptedByAPIServer(t *testing.T) {
	testenv.RequireProgram(t, "helm")
	server := startAPIServer(t)
	definition, err := os.ReadFile("testdata/service-monitor-crd.yaml")
	testenv.RequireNoError(t, err)
	_, err = server.callAPI(http.MethodPost, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", string(definition))
	testenv.RequireNoError(t, err)
	_, err = server.callAPI(http.MethodPost, "/api/v1/namespaces", "metadata:\n  name: weir\n  labels: {pod-security.kubernetes.io/warn: restricted}")
	testenv.RequireNoError(t, err)
	testenv.WaitUntil(t, "ServiceMonitors are served", func() bool {
		_, err := server.callAPI(http.MethodGet, "/apis/monitoring.coreos.com/v1", "")
		return err == nil
	})

	const defaultKinds = "Deployment PodDisruptionBudget Service StatefulSet"
	for option, expected := range map[string]string{
		"--set=secretName=weir":                          defaultKinds,
		"--set=worker.persistence.enabled=false":         defaultKinds,
		"--set=worker.persistence.storageClassName=fast": defaultKinds,
		"--values=testdata/every-option.yaml":            "Deployment HorizontalPodAutoscaler NetworkPolicy PodDisruptionBudget Service ServiceMonitor StatefulSet",
	} {
		runHelmOnChart(t, "lint", "--strict", option)
		kinds, err := createManifests(server, runHelmOnChart(t, "template", "weir", "--namespace=weir", option))
		if actual := strings.Join(kinds, " "); err != nil || actual != expected {
			t.Errorf("%s: kinds = %s, error = %v, expected %s", option, actual, err, expected)
		}
	}

	t.Run("validation can fail", func(t *testing.T) {
		manifests := runHelmOnChart(t, "template", "weir", "--namespace=weir")
		for original, expected := range map[string]string{"livenessProbe:": "unknown field", "runAsNonRoot: true": "PodSecurity"} {
			broken := strings.ReplaceAll(manifests, original, strings.NewReplacer("Probe", "Prob", "true", "false").Replace(original))
			if _, err := createManifests(server, broken); err == nil || !strings.Contains(err.Error(), expected) {
				t.Errorf("with %q broken, error = %v, expected %q", original, err, expected)
			}
		}
	})

	t.Run("install and upgrade", func(t *testing.T) {
		runHelmOnChart(t, "install", "weir", "--namespace=weir", "--kubeconfig", server.kubeconfigPath)
		runHelmOnChart(t, "upgrade", "weir", "--namespace=weir", "--kubeconfig", server.kubeconfigPath, "--values=testdata/every-option.yaml")
		statefulSet, err := server.callAPI(http.MethodGet, "/apis/apps/v1/namespaces/weir/statefulsets/weir-worker", "")
		testenv.RequireNoError(t, err)
		for _, expected := range []string{`"--rule-metrics=100"`, `"replicas":3`} {
			if !strings.Contains(statefulSet, expected) {
				t.Errorf("StatefulSet = %s, expected it to contain %s", statefulSet, expected)
			}
		}
	})
}

func TestChart_InvalidValuesNameTheField(t *testing.T) {
	for values, expected := range map[string]string{
		"image.tag=v1": "/image/repository",
		"image.repository=weir,image.tag=v1,worker.replica=5":        "'replica' not allowed",
		"image.repository=weir,image.tag=v1,worker.ruleMetrics=5000": "/worker/ruleMetrics",
	} {
		if output, err := runHelm(t, "template", chartPath, "--set", values); err == nil || !strings.Contains(output, expected) {
			t.Errorf("--set %s: output = %.300s, expected an error with %q", values, output, expected)
		}
	}
}
