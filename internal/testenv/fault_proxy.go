package testenv

import (
	"testing"

	"github.com/weir-limiter/weir/internal/faultproxy"
)

// FaultProxy injects network faults in front of a server.
type FaultProxy = faultproxy.Proxy

// StartFaultProxy forwards connections to the loopback address target until the test ends.
func StartFaultProxy(t testing.TB, target string) *FaultProxy {
	t.Helper()
	proxy, err := faultproxy.Start(t.Context(), target)
	RequireNoError(t, err)
	return proxy
}
