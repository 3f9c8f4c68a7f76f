package proxy

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-limiter/weir/limiter/guard"
	"github.com/weir-limiter/weir/limiter/wire"
)

// The headers or trailers in which an upstream reports a request's actual cost and units.
const (
	costHeader  = "Weir-Cost"
	unitsHeader = "Weir-Units"
)

// InvalidCostCount returns the number of reported costs and units that were ignored as malformed.
func (s *Server) InvalidCostCount() uint64 { return s.invalidCostCount.Load() }

// extractCost applies the cost and units that a response reports, and hides them from the client. A trailer overrides a header.
func (s *Server) extractCost(response *http.Response) error {
	s.takeCost(response.Request.Context(), response.Header)
	s.takeUnits(response.Request.Context(), response.Header)
	delete(response.Trailer, costHeader) // so that they are not announced
	delete(response.Trailer, unitsHeader)
	canHaveTrailer := response.ContentLength < 0 || response.ProtoMajor == 2
	if canHaveTrailer && response.StatusCode != http.StatusSwitchingProtocols {
		response.Body = &trailerBody{ReadCloser: response.Body, server: s, response: response}
	}
	return nil
}

// takeCost removes costHeader from fields and records its value for the settlement.
func (s *Server) takeCost(ctx context.Context, fields http.Header) {
	values := fields[costHeader]
	if len(values) == 0 {
		return
	}
	delete(fields, costHeader)
	text := strings.Join(slices.Compact(values), ", ")
	if text == "" {
		return
	}
	cost, err := strconv.ParseInt(text, 10, 64)
	if err != nil || cost < 0 {
		s.invalidCostCount.Add(1)
		s.invalidCostLog.Warn(s.config.Logger, "ignored the upstream's Weir-Cost: it must be one non-negative integer", "value", fmt.Sprintf("%.64s", text))
		return
	}
	guard.SetCost(ctx, cost)
}

// takeUnits removes unitsHeader from fields and records its amounts for the settlement.
func (s *Server) takeUnits(ctx context.Context, fields http.Header) {
	values := fields[unitsHeader]
	if len(values) == 0 {
		return
	}
	delete(fields, unitsHeader)
	units, err := wire.ParseUnits(strings.Join(slices.Compact(values), ","))
	if err == nil {
		err = guard.SetUnits(ctx, units)
	}
	if err != nil {
		s.invalidCostCount.Add(1)
		s.invalidCostLog.Warn(s.config.Logger, "ignored the upstream's Weir-Units", "error", err)
	}
}

// trailerBody takes the cost and units from a response's trailer, which is complete once the body has been read.
type trailerBody struct {
	io.ReadCloser
	server   *Server
	response *http.Response
}

// Close runs before ReverseProxy copies the trailer to the client.
func (b *trailerBody) Close() error {
	err := b.ReadCloser.Close()
	b.server.takeCost(b.response.Request.Context(), b.response.Trailer)
	b.server.takeUnits(b.response.Request.Context(), b.response.Trailer)
	return err
}
