package clients

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/weir-limiter/weir/internal/testenv"
)

// fields is a JSON object: the body of a call, or the result of a step.
type fields = map[string]any

// scenario is a sequence of steps with new workers and a new client.
type scenario struct {
	Name string
	// Only names the one language to which the scenario applies.
	Only  string
	Rules []fields
	// Workers has the state of each worker: up (the default), down, unresponsive or no_rules.
	Workers     []string
	TimeoutMS   int      `yaml:"timeout_ms"`
	OnFailure   string   `yaml:"on_failure"`
	CORSOrigins []string `yaml:"cors_origins"`
	Steps       []step
}

// step has one of Check, Settle, Send and Action.
type step struct {
	// Check is the body of a check. In it, $20KB stands for a string longer than a worker accepts.
	Check fields
	// Settle is the body of a settlement. Its ticket defaults to the last one received.
	Settle fields
	// Send is the method and target of a request through the middleware. Its result has the status, the body, each
	// header in lower case and the fields of a JSON body.
	Send         string
	Headers      []string
	ReadResponse *bool `yaml:"read_response"`
	// Action is count_connections, close_connections, disconnect, or a command of the driver.
	Action string
	Repeat int
	// Expect has fields of the result. An absent field equals false, 0 and "", and "present" matches any other value.
	Expect fields
	// WaitUntil is Expect for a step that is repeated until it matches, because middleware settles asynchronously.
	WaitUntil fields `yaml:"wait_until"`
}

func loadScenarios(t *testing.T) (scenarios []scenario) {
	for _, path := range []string{"testdata/client.yaml", "testdata/middleware.yaml"} {
		data, err := os.ReadFile(path)
		testenv.RequireNoError(t, err)
		decoder := yaml.NewDecoder(strings.NewReader(strings.ReplaceAll(string(data), "$20KB", strings.Repeat("x", 20<<10))))
		decoder.KnownFields(true)
		var list []scenario
		testenv.RequireNoError(t, decoder.Decode(&list))
		scenarios = append(scenarios, list...)
	}
	return scenarios
}

// runScenarios runs every scenario of a language through the driver at address.
func runScenarios(t *testing.T, language, address string) {
	for _, s := range loadScenarios(t) {
		if cmp.Or(s.Only, language) != language {
			continue
		}
		t.Run(s.Name, func(t *testing.T) {
			run := scenarioRun{t: t, driverAddress: address, workers: startWorkers(t, s.Rules, s.Workers)}
			run.callDriver("configure", configuration{
				Workers: run.workers.urls, Token: checkToken, TimeoutMS: cmp.Or(s.TimeoutMS, 60_000),
				OnFailure: cmp.Or(s.OnFailure, "open"), CORSOrigins: append([]string{}, s.CORSOrigins...),
			})
			defer run.closeConnections()
			for index, step := range s.Steps {
				run.verifyStep(index, step)
			}
		})
	}
}

type scenarioRun struct {
	t             *testing.T
	driverAddress string
	workers       *workerSet
	ticket        any
	connections   []net.Conn
}

func (r *scenarioRun) verifyStep(index int, s step) {
	if s.WaitUntil != nil {
		testenv.WaitUntil(r.t, fmt.Sprintf("steps[%d] gives %v", index, s.WaitUntil), func() bool {
			return findMismatch(r.executeStep(s), s.WaitUntil) == ""
		})
		return
	}
	for range max(s.Repeat, 1) {
		result := r.executeStep(s)
		if mismatch := findMismatch(result, s.Expect); mismatch != "" {
			r.t.Fatalf("steps[%d] %s: %s; result: %.600s", index, s.Send, mismatch, fmt.Sprint(result))
		}
	}
}

func findMismatch(result, expected fields) string {
	for name, value := range expected {
		actual := fmt.Sprint(result[name])
		isZero := func(text string) bool { return slices.Contains([]string{"<nil>", "false", "0", ""}, text) }
		// A header with the value 0 is not an absent header.
		isAbsentMatch := result[name] == nil && isZero(fmt.Sprint(value)) && (value != 0 || !strings.Contains(name, "-"))
		if actual != fmt.Sprint(value) && !isAbsentMatch && (value != "present" || isZero(actual)) {
			return fmt.Sprintf("%s = %s, expected %v", name, actual, value)
		}
	}
	return ""
}

func (r *scenarioRun) executeStep(s step) fields {
	switch {
	case s.Check != nil:
		result := r.callDriver("check", s.Check)
		if ticket := result["ticket"]; ticket != nil && ticket != "" {
			r.ticket = ticket
		}
		return result
	case s.Settle != nil:
		settlement := fields{"ticket": r.ticket}
		maps.Copy(settlement, s.Settle)
		return r.callDriver("settle", settlement)
	case s.Send != "":
		return r.sendRequest(s)
	case s.Action == "count_connections":
		return fields{"count": r.workers.countConnections()}
	case s.Action == "close_connections":
		r.workers.closeConnections()
		return nil
	case s.Action == "disconnect":
		r.closeConnections()
		return nil
	}
	return r.callDriver(s.Action, fields{})
}

// driverClient does not reuse connections, which the drivers' servers close after a few idle seconds.
var driverClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func (r *scenarioRun) callDriver(command string, body any) (result fields) {
	encoded, err := json.Marshal(body)
	testenv.RequireNoError(r.t, err)
	response, err := driverClient.Post("http://"+r.driverAddress+"/driver/"+command, "application/json", bytes.NewReader(encoded))
	testenv.RequireNoError(r.t, err)
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&result); err != nil {
		r.t.Fatalf("%s: status %d: %v", command, response.StatusCode, err)
	}
	return result
}

// sendRequest writes the request byte for byte, which net/http's client does not do.
func (r *scenarioRun) sendRequest(s step) fields {
	conn, err := net.Dial("tcp", r.driverAddress)
	testenv.RequireNoError(r.t, err)
	r.connections = append(r.connections, conn)
	lines := append([]string{s.Send + " HTTP/1.1"}, s.Headers...)
	if !slices.ContainsFunc(s.Headers, func(header string) bool { return strings.HasPrefix(header, "Host:") }) {
		lines = append(lines, "Host: "+r.driverAddress)
	}
	fmt.Fprint(conn, strings.Join(lines, "\r\n"), "\r\n\r\n")
	if s.ReadResponse != nil && !*s.ReadResponse {
		return nil
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	testenv.RequireNoError(r.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testenv.RequireNoError(r.t, err)
	result := fields{}
	_ = json.Unmarshal(body, &result) // only a rejection's body is JSON
	result["status"] = response.StatusCode
	result["body"] = string(body)
	for name, values := range response.Header {
		result[strings.ToLower(name)] = strings.Join(values, ", ")
	}
	return result
}

func (r *scenarioRun) closeConnections() {
	for _, conn := range r.connections {
		conn.Close()
	}
}
