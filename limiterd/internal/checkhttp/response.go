package checkhttp

import (
	"encoding/json/v2"
	"net/http"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/wire"
)

// customResponseHeader tells nginx to fetch a rejection's custom response, and HAProxy that a 5xx is a
// rejection and not an outage of the worker.
const customResponseHeader = "Weir-Custom-Response"

// writeRejection writes what the end client of a gateway gets.
func (x *exchange) writeRejection(decision limiter.Decision) {
	if decision.Response == nil {
		x.writeDecision(&decision)
		return
	}
	response := wire.RenderResponse(&decision)
	wire.SetResponseHeaders(&x.Response.Header, &response, x.getHeader("Origin"))
	if response.Status >= http.StatusInternalServerError {
		x.Response.Header.Set(customResponseHeader, "1")
	}
	x.SetStatusCode(response.Status)
	x.SetBodyString(response.Body)
}

// writeNginxRejection writes the standard rejection, which nginx returns to handleNginxResponse if there is a custom one.
func (x *exchange) writeNginxRejection(decision limiter.Decision) {
	if decision.Response != nil {
		x.Response.Header.Set(customResponseHeader, "1")
		decision.Response = nil
	}
	x.writeDecision(&decision)
}

// handleNginxResponse renders the custom response for the decision in Weir-Body, and charges nothing. nginx needs
// this second request because its configuration can't take a status or header names from a variable.
func (s *Server) handleNginxResponse(x *exchange) {
	if !s.requireGateway(x, unwrapConnection(x.Conn()).peer) {
		return
	}
	var reply wire.Reply
	err := json.Unmarshal(x.Request.Header.Peek("Weir-Body"), &reply)
	if err != nil || reply.Allowed {
		s.writeError(x, &limiter.RequestError{Field: "Weir-Body", Problem: "expected the value from a rejection by /forward-auth/nginx"})
		return
	}
	decision := reply.Decision()
	decision.Response = s.config.Limiter.FindResponse(decision.Rule)
	x.writeRejection(decision)
	x.Response.Header.Del(customResponseHeader)
}
