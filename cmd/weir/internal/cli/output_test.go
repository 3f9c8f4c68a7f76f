package cli

import "testing"

func TestSanitizeTerminalText_ReplacesOnlyControls(t *testing.T) {
	for text, expected := range map[string]string{
		"👩\u200d🔬 café":     "👩\u200d🔬 café",
		"a\nb\x1b[2J\u202e": "a b\ufffd[2J\ufffd",
	} {
		if actual := sanitizeTerminalText(text); actual != expected {
			t.Errorf("sanitizeTerminalText(%q) = %q, expected %q", text, actual, expected)
		}
	}
}
