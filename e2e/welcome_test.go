package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
)

func TestWelcome_CommandProduces429(t *testing.T) {
	const checkToken = "check-token-for-the-end-to-end-tests"
	testenv.RequireProgram(t, "curl")
	for name, flags := range map[string][]string{
		"default flags": nil,
		"check token":   {"--data", t.TempDir(), "--check-token", checkToken},
	} {
		t.Run(name, func(t *testing.T) {
			s := startStandalone(t, flags...)
			b := s.openAdminBrowser()
			b.waitForText("h1", "Welcome")
			b.navigateBy("main", "Create the rule")
			s.waitForRollout()
			command := exec.CommandContext(t.Context(), "sh", "-c", b.getText("#command"))
			if flags != nil {
				command.Env = append(command.Environ(), "WEIR_CHECK_TOKEN="+checkToken)
			}
			output, err := command.CombinedOutput()
			if err != nil || strings.Count(string(output), "HTTP/1.1 200") != 3 || !strings.Contains(string(output), "HTTP/1.1 429") {
				t.Fatalf("command error = %v, expected three 200 responses and a 429 in:\n%s", err, output)
			}
			b.navigateBy("#first-refusal", "See it on the overview")
			b.waitForText("#by-scope .legend", "tenant 1")
		})
	}
}

func TestWelcome_DetectsRefusalByOtherRule(t *testing.T) {
	s := startStandalone(t)
	b := s.openAdminBrowser()
	b.waitForText("#first-refusal", "Waiting")
	s.putRule("closed", `{"scope":"tenant","limit":0,"window":"1s"}`)
	s.expectStatuses(`{"tenant":"acme"}`, statusRefused)
	b.navigateBy("#first-refusal", "See it on the overview")
	b.waitForText("#tenants", "acme by closed")
}
