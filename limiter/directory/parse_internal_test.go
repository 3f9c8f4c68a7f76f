package directory

import (
	"strings"
	"testing"
)

func TestReadAtMost_RejectsLargerFile(t *testing.T) {
	const text = "tenant\nacme\n"
	if records, err := readAtMost(strings.NewReader(text), len(text)); err != nil || len(records.Tenants) != 1 {
		t.Errorf("at the maximum: records = %+v, error = %v, expected one tenant", records, err)
	}
	if _, err := readAtMost(strings.NewReader(text), len(text)-1); err == nil || !strings.Contains(err.Error(), "maximum of 11 bytes") {
		t.Errorf("above the maximum: error = %v, expected one that names 11 bytes", err)
	}
}
