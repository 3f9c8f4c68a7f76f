package checkhttp

import (
	"net/http"
	"net/http/pprof"

	"github.com/valyala/fasthttp/fasthttpadaptor"

	"github.com/weir-limiter/weir/limiterd/internal/entrypoint"
)

const profilesPath = "/debug/pprof/"

// handleProfile serves Go's profiles, except pprof's cmdline, which would expose tokens given as flags.
func (s *Server) handleProfile(x *exchange) {
	if !s.requireToken(x) {
		return
	}
	var handler http.HandlerFunc = pprof.Index
	switch string(x.Path()) {
	case profilesPath + "profile":
		handler = pprof.Profile
	case profilesPath + "trace":
		handler = pprof.Trace
	}
	unwrapConnection(x.Conn()).setTimeout(entrypoint.IdleTimeout) // the seconds parameter may exceed ReadTimeout
	fasthttpadaptor.NewFastHTTPHandler(handler)(x.RequestCtx)
}
