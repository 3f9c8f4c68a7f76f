package checkhttp

import (
	"net/http"
	"net/netip"
	"strconv"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/identity"
	"github.com/weir-limiter/weir/limiter/wire"
)

// HasServedForwardAuth reports whether a gateway has used forward-auth since the server started.
func (s *Server) HasServedForwardAuth() bool { return s.hasServedForwardAuth.Load() }

// ForwardAuthIdentity returns the identity settings that forward-auth applies.
func (s *Server) ForwardAuthIdentity() *identity.Config { return &s.config.Identity }

// handleForwardAuth checks the request that a gateway describes with X-Forwarded-Method, -Host, -Uri and -For
// and the client's own headers. It ignores its own URL, to which some gateways append the client's query.
func (s *Server) handleForwardAuth(x *exchange, writeRejection func(*exchange, limiter.Decision)) {
	peer := unwrapConnection(x.Conn()).peer
	if !s.requireGateway(x, peer) {
		return
	}
	if !s.hasServedForwardAuth.Load() { // a store on every request would contend for the cache line
		s.hasServedForwardAuth.Store(true)
	}
	decision, err := s.checkForwarded(x, peer)
	if err == nil && decision.Allowed {
		// No body: gateways don't read it, and would close the connection instead of reusing it.
		// Traefik has to remove X-Forwarded-Host before the check, and restores it for the app from here.
		x.Response.Header.SetCanonical(unsafeBytes("X-Forwarded-Host"), unsafeBytes(x.call.Host))
		if decision.Ticket != "" {
			x.Response.Header.Set("Weir-Ticket", decision.Ticket)
		}
		return
	}
	wire.SetCORS(&x.Response.Header, x.getHeader("Origin"), s.config.CORSOrigins)
	if err != nil {
		s.writeError(x, err)
	} else {
		writeRejection(x, decision)
	}
	if contentType := x.getHeader("Content-Type"); wire.IsGRPC(contentType) {
		convertForGRPC(x, contentType, &decision, err)
	}
}

// requireGateway reports whether the peer may use forward-auth. If not, it writes a 403 and logs the cause,
// because a gateway may show neither to its operator.
func (s *Server) requireGateway(x *exchange, peer netip.Addr) bool {
	var problem string
	switch {
	case !s.config.Identity.Trusts(peer):
		problem = peer.String() + " is not a trusted gateway: add it to the worker's --trusted-proxy"
	case !s.hasTokenHeader(x):
		problem = "the gateway must send the worker's --check-token in the header " + tokenHeader
	default:
		return true
	}
	s.untrustedGatewayLog.Warn(s.config.Logger, "rejected a forward-auth request", "peer", peer, "problem", problem)
	writeFailure(x.RequestCtx, http.StatusForbidden, "untrusted_proxy", problem)
	return false
}

func (s *Server) checkForwarded(x *exchange, peer netip.Addr) (limiter.Decision, error) {
	// Parsing has normalized the request's header names, and every name looked up here is canonical.
	// Normalizing those again would take a tenth of the check's time.
	x.Request.Header.DisableNormalizing()
	defer x.Request.Header.EnableNormalizing()
	x.call = identity.Call{
		Peer:    peer,
		Method:  x.getHeader("X-Forwarded-Method"),
		Host:    x.getHeader("X-Forwarded-Host"),
		Target:  x.getHeader("X-Forwarded-Uri"),
		Headers: x,
	}
	if err := s.config.Identity.Describe(&x.call, &x.request); err != nil {
		return limiter.Decision{}, err
	}
	x.call.AddHost(&x.request)
	return s.checkRequest(x, &x.request)
}

// convertForGRPC replaces a rejection's body by a gRPC status. The HTTP status stays, because a gateway would
// take 200 as allowed; a gRPC client consults it only if there is no gRPC status.
func convertForGRPC(x *exchange, contentType string, decision *limiter.Decision, err error) {
	x.Response.ResetBody()
	if err != nil {
		wire.NewGRPCError(err).SetHeaders(&x.Response.Header, contentType)
		return
	}
	wire.NewGRPCRejection(decision).SetHeaders(&x.Response.Header, contentType)
}

// convertForNginx moves a rejection's status and body into headers, because auth_request accepts
// only 401 and 403 as a denial and discards the body.
func convertForNginx(x *exchange) {
	status := x.Response.StatusCode()
	if status == http.StatusOK {
		return
	}
	x.Response.Header.Set("Weir-Status", strconv.Itoa(status))
	x.Response.Header.SetBytesV("Weir-Body", x.Response.Body())
	x.Response.ResetBody()
	x.SetStatusCode(http.StatusForbidden)
}
