package proxy

import (
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

const tokenBudget = `rules: [{id: tokens, scope: global, limit: 10000, window: 300d}]`

func TestCost_TrailerIsChargedAndHidden(t *testing.T) {
	for _, scheme := range []string{"http", "h2c"} {
		for _, isAnnounced := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s announced=%t", scheme, isAnnounced), func(t *testing.T) {
				upstream := testclient.StartUpstream(t, func(w http.ResponseWriter, r *http.Request) {
					prefix := http.TrailerPrefix
					if isAnnounced {
						w.Header().Set("Trailer", "Weir-Cost, Checksum")
						prefix = ""
					}
					w.Header().Set("Upstream-Protocol", r.Proto)
					fmt.Fprint(w, "streamed")
					w.(http.Flusher).Flush()
					w.Header().Set(prefix+"Weir-Cost", "1200")
					w.Header().Set(prefix+"Checksum", "abc")
				})
				proxy := startServer(t, tokenBudget, Config{}, scheme+"://"+upstream)
				response := testclient.Get(t, proxy.url).Expect(t, 200, "streamed")
				response.ExpectHeaders(t, "Weir-Cost: ", "Upstream-Protocol: "+map[string]string{"http": "HTTP/1.1", "h2c": "HTTP/2.0"}[scheme])
				if expected := (http.Header{"Checksum": {"abc"}}); !reflect.DeepEqual(response.Trailer, expected) {
					t.Errorf("trailer = %v, expected %v", response.Trailer, expected)
				}
				testclient.Get(t, proxy.url).ExpectHeaders(t, "RateLimit-Remaining: 8799")
			})
		}
	}
}

func TestCost_MalformedIsLoggedAndCounted(t *testing.T) {
	var log testclient.Log
	proxy := startProxy(t, tokenBudget, Config{Logger: log.NewLogger()}, testclient.Echo)
	costs := []string{"12.5", "-1", "many", "1,2", "99999999999999999999"}
	for i, cost := range costs {
		testclient.Get(t, proxy.url+"/?cost="+cost).Expect(t, 200).ExpectHeaders(t, "Weir-Cost: ", fmt.Sprint("RateLimit-Remaining: ", 9999-i))
	}
	if actual := proxy.InvalidCostCount(); actual != uint64(len(costs)) {
		t.Errorf("InvalidCostCount = %d, expected %d", actual, len(costs))
	}
	if text := log.String(); strings.Count(text, "\n") != 1 || !strings.Contains(text, "value=12.5") {
		t.Errorf("log = %q, expected one line with the first value", text)
	}
}
