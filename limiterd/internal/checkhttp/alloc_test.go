//go:build !race

package checkhttp

import "testing"

// The race detector makes sync.Pool drop items, so this test is excluded under it.
func TestHandler_NoAllocations(t *testing.T) {
	for name, request := range hotRequests {
		if allocations := testing.AllocsPerRun(2000, newHandlerCall(t, request)); allocations != 0 {
			t.Errorf("%s: %v allocations, expected 0", name, allocations)
		}
	}
}
