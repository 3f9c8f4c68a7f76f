package proxy

import (
	"fmt"
	"log/slog"
	"net/http"
	"testing"

	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

func TestUnits_HeaderAndTrailerAreChargedAndHidden(t *testing.T) {
	const rules = `rules: [{id: money, scope: global, unit: tokens, limit: 10000, window: 300d, costs: [{weights: {input: 1, output: 10}}]}]`
	upstream := testclient.StartUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Weir-Units", r.URL.Query().Get("header"))
		fmt.Fprint(w, "streamed")
		w.(http.Flusher).Flush()
		w.Header().Set(http.TrailerPrefix+"Weir-Units", r.URL.Query().Get("trailer"))
	})
	proxy := startServer(t, rules, Config{Logger: slog.New(slog.DiscardHandler)}, "http://"+upstream)
	for _, step := range []struct {
		query     string
		remaining int // before the step's own settlement
	}{
		{"header=input=7", 10000},
		{"header=input=20,output=1&trailer=output=50", 9993},
		{"header=input=1.5", 9473},
		{"", 9473},
	} {
		response := testclient.Get(t, proxy.url+"/?"+step.query).Expect(t, 200, "streamed")
		response.ExpectHeaders(t, "Weir-Units: ", fmt.Sprint("RateLimit-Remaining: ", step.remaining))
		if len(response.Trailer) > 0 {
			t.Errorf("trailer = %v, expected none", response.Trailer)
		}
	}
	if actual := proxy.InvalidCostCount(); actual != 1 {
		t.Errorf("InvalidCostCount = %d, expected 1", actual)
	}
}
