package limiterd

import (
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/weir-limiter/weir/internal/testenv"
)

// Kong derives flags and variables from field names, so renaming a field would change them silently.
func TestConfig_KeepsFlagsAndVariables(t *testing.T) {
	parser, err := kong.New(&Config{}, kong.DefaultEnvars("WEIR"))
	if err != nil {
		t.Fatal(err)
	}
	variables := map[string][]string{}
	for _, flag := range parser.Model.Flags {
		variables[flag.Name] = flag.Envs
	}
	for _, name := range strings.Fields(`server token rules secret standalone listen rls-listen data
		redis region worker-id store-timeout strict-timeout max-keys reach reach-by
		check-token no-check-auth tls-cert tls-key headers upstream proxy-listen profiling drain-delay
		key-from tenant-from user-from tier-from priority-from attribute-from trusted-proxy ip-from cors-origin
		jwks-url jwt-issuer jwt-audience response-status response-header response-content-type response-body llm`) {
		expected := []string{"WEIR_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))}
		if name == "token" {
			expected = append(expected, "WEIR_WORKER_TOKEN")
		}
		if actual := variables[name]; !slices.Equal(actual, expected) {
			t.Errorf("variables of --%s = %v, expected %v", name, actual, expected)
		}
	}
}

// parseFlags parses arguments and WEIR_* variables as limiterd does.
func parseFlags(t *testing.T, args ...string) Config {
	t.Helper()
	var config Config
	parser, err := kong.New(&config, kong.DefaultEnvars("WEIR"))
	testenv.RequireNoError(t, err)
	_, err = parser.Parse(args)
	testenv.RequireNoError(t, err)
	return config
}
