package cli_test

import (
	"strings"
	"testing"
)

const envoyConfig = "domain: edge\ndescriptors:\n  - {key: path, detailed_metric: true, rate_limit: {unit: hour, requests_per_unit: 3}}\n"

func TestImportEnvoy_OutputApplies(t *testing.T) {
	_, serverFlags := startServer(t)
	imported := expectCommand(t, 0, "import envoy "+writeFile(t, envoyConfig), ":3: descriptors[0].detailed_metric: warning:")
	if result := expectCommand(t, 0, "rules apply "+writeFile(t, imported.stdout)+serverFlags, "1 created"); result.stderr != "" {
		t.Errorf("stderr = %q, expected no warnings", result.stderr)
	}
}

func TestImportEnvoy_InvalidConfigPrintsNoRules(t *testing.T) {
	invalid := writeFile(t, strings.Replace(envoyConfig, "hour", "moon", 1))
	if result := expectCommand(t, 1, "import envoy "+invalid, "rate_limit.unit"); result.stdout != "" {
		t.Errorf("stdout = %q, expected none", result.stdout)
	}
}
