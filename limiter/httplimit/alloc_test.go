//go:build !race

package httplimit

import "testing"

func TestMiddleware_AllocationsPerAdmission(t *testing.T) {
	if allocations := testing.AllocsPerRun(2000, newAdmissionCall(t)); allocations > 4 {
		t.Errorf("%v allocations, expected at most 4", allocations)
	}
}
