package secrets

import (
	"context"
	"database/sql"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/testcluster"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
)

const (
	secretMarker = "TOPSECRET"
	rawSecret    = "0123-" + secretMarker + "-4567"
	sessionRules = ` [{id: sessions, scope: tenant, per: [tenant, endpoint, session_id], except: {referer: "none"}, limit: 1, window: 1h}]`
)

var secretAttributes = []limiter.Attribute{
	{Name: "session_id", Value: rawSecret},
	{Name: "referer", Value: "https://example.org/a?code=" + rawSecret},
	{Name: "jwt", Value: rawSecret},
	{Name: "signature", Value: rawSecret},
}

// waitForStoredRefusal returns the refused request in the top lists, after it has checked that neither they nor
// the fleet log, which feeds the decision stream, contain a secret.
func waitForStoredRefusal(t *testing.T, databaseURL string) limiter.Request {
	t.Helper()
	db, err := sql.Open("pgx", databaseURL)
	testenv.RequireNoError(t, err)
	defer db.Close()
	var tops, log string
	testenv.WaitUntil(t, "the refusal is in the top lists", func() bool {
		return db.QueryRow(`SELECT body FROM fleet_tops WHERE series = 'sessions' AND body LIKE '%"refused"%'`).Scan(&tops) == nil
	})
	testenv.RequireNoError(t, db.QueryRow(`SELECT string_agg(body, ' ') FROM fleet_log`).Scan(&log))
	if strings.Contains(tops+log, secretMarker) || !strings.Contains(log, `"endpoint":"/cart"`) {
		t.Fatalf("fleet_tops = %s\nfleet_log = %s\nexpected a sample of /cart without %s", tops, log, secretMarker)
	}
	var stored struct {
		Lists []struct {
			Entries map[string]struct{ Request limiter.Request }
		}
	}
	testenv.RequireNoError(t, json.Unmarshal([]byte(tops), &stored))
	return stored.Lists[0].Entries["acme"].Request
}

// formatCheckBody returns request in the form that /check and /counters/reset take.
func formatCheckBody(request limiter.Request) map[string]any {
	attributes := map[string]string{}
	for _, attribute := range request.Attributes {
		attributes[attribute.Name] = attribute.Value
	}
	return map[string]any{"tenant": request.Tenant, "endpoint": request.Endpoint, "attributes": attributes}
}

func TestSamples_RedactedAndStillExplainable(t *testing.T) {
	databaseURL := testenv.CreateDatabase(t)
	cluster := testcluster.New(t)
	server := cluster.AddServer(databaseURL)
	worker := cluster.AddWorker(server.Addr, testenv.StartRedis(t).URL)
	cluster.SetRules(sessionRules)
	body := formatCheckBody(limiter.Request{Tenant: "acme", Endpoint: "/cart;jsessionid=" + rawSecret, Attributes: secretAttributes})
	testenv.WaitUntil(t, "a check is refused", func() bool {
		decision, err := testcluster.CallJSON[testcluster.Decision](worker, http.MethodPost, "/check", body)
		testenv.RequireNoError(t, err)
		return !decision.Allowed
	})

	sampled := waitForStoredRefusal(t, databaseURL)
	reply, err := server.Call(http.MethodPost, "/explain", formatCheckBody(sampled))
	if err != nil || !strings.Contains(string(reply), `"allowed":false`) {
		t.Errorf("explanation of %+v = %s, %v, expected a refusal by the same counter", sampled, reply, err)
	}

	// A reset is relayed through the fleet log, and recorded in the audit log.
	reset := map[string]any{"tenant": "acme", "endpoint": "/cart;jsessionid=" + rawSecret + "?code=" + rawSecret, "attributes": formatCheckBody(sampled)["attributes"]}
	_, err = server.Call(http.MethodPost, "/counters/reset", map[string]any{"rule": "sessions", "request": reset})
	testenv.RequireNoError(t, err)
	waitForStoredRefusal(t, databaseURL)
	if audit, err := server.Call(http.MethodGet, "/audit", nil); err != nil || !strings.Contains(string(audit), "/cart") || strings.Contains(string(audit), secretMarker) {
		t.Errorf("audit = %s, %v, expected the reset of /cart without %s", audit, err, secretMarker)
	}
}

// The first release's workers send these values raw.
func TestSamples_ServerRedactsForOlderWorker(t *testing.T) {
	databaseURL := testenv.CreateDatabase(t)
	cluster := testcluster.New(t)
	server := cluster.AddServer(databaseURL)
	cluster.SetRules(sessionRules)
	token, err := testcluster.CallJSON[struct{ Token string }](server, http.MethodPost, "/tokens", map[string]string{"name": "older", "role": "worker"})
	testenv.RequireNoError(t, err)
	conn, err := protocol.Dial(context.Background(), nil, "http://"+server.Addr, token.Token)
	testenv.RequireNoError(t, err)
	defer conn.Close()

	endpoint := "/cart;jsessionid=" + rawSecret
	testenv.RequireNoError(t, conn.Write(protocol.WorkerMessage{
		Hello: &protocol.Hello{ID: "older", RunID: "older", Now: time.Now()},
		StatusReport: &protocol.StatusReport{Samples: []protocol.Sample{{
			At: time.Now(), Rule: "sessions", Outcome: "limit", Weight: 1, Counter: 1, Subject: "acme / " + endpoint + " / " + rawSecret,
			Request: limiter.Request{Tenant: "acme", Endpoint: endpoint, Attributes: secretAttributes},
		}}},
	}))
	if attributes := waitForStoredRefusal(t, databaseURL).Attributes; len(attributes) != 2 {
		t.Errorf("attributes = %v, expected the two that the rule uses", attributes)
	}
}
