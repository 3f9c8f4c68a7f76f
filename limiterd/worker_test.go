package limiterd

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

func TestWorker_WithoutRulesIsUnreadyAndAllows(t *testing.T) {
	url := startWorker(t, "", Config{Server: "http://" + testenv.ReserveAddr(t), Token: "t"}).URL()
	testclient.Get(t, url+"/healthz").Expect(t, 200)
	testclient.Get(t, url+"/readyz").Expect(t, 503, "no rules")
	testclient.Post(t, url+"/check", `{"key":"k"}`).Expect(t, 200, `{"allowed":true,"degraded":true}`)
	testclient.Post(t, url+"/check/batch", `{"checks":[{}]}`).Expect(t, 200, `{"allowed":true,"degraded":true}`)
	testclient.Get(t, url+"/forward-auth").Expect(t, 200)
}

func TestWorker_DrainCompletesRequestsInFlight(t *testing.T) {
	t.Parallel()
	arrived := make(chan struct{})
	release := make(chan struct{})
	w := startProxy(t, twoPerKey, Options{DrainDelay: 5 * time.Second}, func(http.ResponseWriter, *http.Request) {
		close(arrived)
		<-release
	})
	result := make(chan testclient.Response)
	go func() {
		response, _ := testclient.Do(http.DefaultClient, http.MethodGet, w.ProxyURL(), "")
		result <- response
	}()
	<-arrived
	go w.stop()
	testenv.WaitUntil(t, "/readyz reports draining", testclient.HasStatus(w.URL()+"/readyz", 503))
	testclient.Post(t, w.URL()+"/check", `{"key":"k"}`).Expect(t, 200)
	health, err := grpc_health_v1.NewHealthClient(testclient.DialGRPC(t, w.RLSAddress())).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
	if health.GetStatus() != grpc_health_v1.HealthCheckResponse_NOT_SERVING {
		t.Errorf("gRPC health = %v, %v, expected NOT_SERVING", health, err)
	}
	testenv.WaitUntil(t, "the check listener closes", func() bool { return !testclient.HasStatus(w.URL()+"/healthz", 200)() })
	close(release)
	(<-result).Expect(t, 200)
}

func TestStart_FailureReleasesDataDirectory(t *testing.T) {
	config := Config{Server: "http://" + testenv.ReserveAddr(t), Token: "t", Listen: anyPort, Data: t.TempDir()}
	config.Redis = "not a URL"
	if _, err := Start(t.Context(), config); err == nil || !strings.Contains(err.Error(), "--redis") {
		t.Fatalf("error = %v, expected one about --redis", err)
	}
	config.Redis = ""
	startWorker(t, "", config)
}
