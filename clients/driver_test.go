package clients

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/client"
	"github.com/weir-limiter/weir/limiter/guard"
	"github.com/weir-limiter/weir/limiter/httplimit"
	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/rule"
)

// A driver is an HTTP server, one for each language, through which the scenarios use that language's client.
// It takes these commands as POST /driver/COMMAND, with a JSON body and reply:
//
//	configure      replaces the client and the middleware
//	check, settle  call the client; an error becomes {"failure": code, "field": name}
//	held, release  count and resume the handlers that wait
//
// Any other request passes through the middleware, which takes the tenant from Test-Tenant. The handler's query has
// status, cost and tokens (the actual amounts), header (NAME:VALUE), hold (wait for release) and fail (raise an error).
type goDriver struct {
	client    atomic.Pointer[client.Client]
	handler   atomic.Value
	heldCount atomic.Int64
	release   chan struct{}
}

type configuration struct {
	Workers     []string `json:"workers"`
	Token       string   `json:"token"`
	TimeoutMS   int      `json:"timeout_ms"`
	OnFailure   string   `json:"on_failure"`
	CORSOrigins []string `json:"cors_origins"`
}

func TestGoClient_Scenarios(t *testing.T) {
	t.Parallel()
	testenv.SkipIfShort(t)
	server := httptest.NewServer(&goDriver{release: make(chan struct{})})
	defer server.Close()
	runScenarios(t, "go", server.Listener.Addr().String())
}

func (d *goDriver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	command, isCommand := strings.CutPrefix(r.URL.Path, "/driver/")
	if !isCommand {
		defer func() {
			if recover() != nil {
				w.WriteHeader(http.StatusInternalServerError)
			}
		}()
		d.handler.Load().(http.Handler).ServeHTTP(w, r)
		return
	}
	result, err := d.runCommand(r, command)
	if err != nil {
		result = describeFailure(err)
	}
	_ = json.NewEncoder(w).Encode(result)
}

func describeFailure(err error) fields {
	if requestErr, ok := errors.AsType[*limiter.RequestError](err); ok {
		return fields{"failure": wire.InvalidRequest, "field": requestErr.Field}
	}
	codes := map[error]string{limiter.ErrBadTicket: wire.InvalidTicket, client.ErrNoWorker: "unavailable"}
	return fields{"failure": cmp.Or(codes[err], err.Error())}
}

func (d *goDriver) runCommand(r *http.Request, command string) (any, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	switch command {
	case "configure":
		return fields{}, d.configureClient(body)
	case "check":
		request, err := parseOversizedCheck(body)
		if err != nil {
			return nil, err
		}
		decision, err := d.client.Load().Check(r.Context(), request)
		return json.RawMessage(wire.AppendDecision(nil, &decision)), err
	case "settle":
		settlement, err := new(wire.Decoder).DecodeSettlement(body)
		if err != nil {
			return nil, err
		}
		counted, err := d.client.Load().Settle(r.Context(), settlement)
		return fields{"counted": counted}, err
	case "release":
		d.release <- struct{}{}
	}
	return fields{"count": d.heldCount.Load()}, nil
}

// parseOversizedCheck is [wire.ParseCheck] without a length limit on tenant and endpoint, so that they reach the client.
func parseOversizedCheck(body []byte) (limiter.Request, error) {
	var check fields
	if err := json.Unmarshal(body, &check); err != nil {
		return limiter.Request{}, err
	}
	tenant, _ := check["tenant"].(string)
	endpoint, _ := check["endpoint"].(string)
	delete(check, "tenant")
	delete(check, "endpoint")
	body, _ = json.Marshal(check) // it was just decoded
	request, err := wire.ParseCheck(body)
	request.Tenant = tenant
	request.Endpoint = endpoint
	return request, err
}

func (d *goDriver) configureClient(body []byte) error {
	var config configuration
	if err := json.Unmarshal(body, &config); err != nil {
		return err
	}
	workers, err := client.New(client.Config{
		Workers: config.Workers, Token: config.Token, Timeout: time.Duration(config.TimeoutMS) * time.Millisecond,
		OnFailure: rule.FailureMode(config.OnFailure), Logger: slog.New(slog.DiscardHandler),
	})
	options := httplimit.Options{Describe: func(r *http.Request, request *limiter.Request) { request.Tenant = r.Header.Get("Test-Tenant") }}
	for _, origin := range config.CORSOrigins {
		options.CORSOrigins = append(options.CORSOrigins, wire.Origin(origin))
	}
	d.client.Store(workers)
	d.handler.Store(httplimit.Middleware(workers, options)(http.HandlerFunc(d.handleRequest)))
	return err
}

func (d *goDriver) handleRequest(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	if query.Has("hold") {
		d.heldCount.Add(1)
		<-d.release
		d.heldCount.Add(-1)
	}
	if query.Has("fail") {
		panic("the handler failed")
	}
	if cost, err := strconv.ParseInt(query.Get("cost"), 10, 64); err == nil {
		guard.SetCost(r.Context(), cost)
	}
	if tokens, err := strconv.ParseInt(query.Get("tokens"), 10, 64); err == nil {
		_ = guard.SetUnits(r.Context(), limiter.NewUnits(map[string]int64{"tokens": tokens})) // the name is valid
	}
	if name, value, found := strings.Cut(query.Get("header"), ":"); found {
		w.Header().Set(name, value)
	}
	status, _ := strconv.Atoi(query.Get("status"))
	w.WriteHeader(cmp.Or(status, http.StatusOK))
	fmt.Fprint(w, "handled")
}
