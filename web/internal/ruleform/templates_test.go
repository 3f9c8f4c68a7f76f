package ruleform

import (
	"testing"
)

func TestTemplates_AreValid(t *testing.T) {
	for _, template := range Templates {
		if _, err := template.Rule.Normalize(nil); err != nil {
			t.Errorf("%s: %v", template.Name, err)
		}
	}
}
