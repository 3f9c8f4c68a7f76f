package checkhttp

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/limiterd/internal/entrypoint"
)

func (s *Server) handleCheck(x *exchange) error {
	var request limiter.Request
	if err := x.decoder.DecodeCheck(x.PostBody(), &request); err != nil {
		return err
	}
	decision, err := s.checkRequest(x, &request)
	if err != nil {
		return err
	}
	x.writeDecision(&decision)
	return nil
}

// checkRequest checks one request and sets the rate-limit headers of the response.
func (s *Server) checkRequest(x *exchange, request *limiter.Request) (limiter.Decision, error) {
	startedAt := x.startTiming()
	decision, err := s.config.Limiter.Check(&x.context, *request)
	s.stopTiming(startedAt, decision)
	if err != nil {
		return decision, err
	}
	for _, header := range x.headers.Build(&decision, s.config.Headers) {
		x.Response.Header.SetCanonical(unsafeBytes(header.Name), header.Value)
	}
	return decision, nil
}

func (x *exchange) writeDecision(decision *limiter.Decision) {
	x.body = wire.AppendDecision(x.body[:0], decision)
	writeJSON(x.RequestCtx, wire.StatusCode(decision), x.body)
}

func (s *Server) handleBatch(x *exchange) error {
	batch, err := x.decoder.DecodeBatch(x.PostBody())
	if err != nil {
		return err
	}
	x.decisions = slices.Grow(x.decisions[:0], len(batch.Checks))[:len(batch.Checks)]
	startedAt := x.startTiming()
	if batch.Together {
		err = s.config.Limiter.CheckTogether(&x.context, batch.Checks, x.decisions)
	} else {
		err = s.config.Limiter.CheckEach(&x.context, batch.Checks, x.decisions)
	}
	s.stopTiming(startedAt, x.decisions...)
	if err != nil {
		return err
	}
	x.body = wire.AppendDecisions(x.body[:0], x.decisions)
	writeJSON(x.RequestCtx, http.StatusOK, x.body)
	return nil
}

func (s *Server) handleSettle(x *exchange) error {
	settlement, err := x.decoder.DecodeSettlement(x.PostBody())
	if err != nil {
		return err
	}
	counted, err := s.config.Limiter.Settle(context.Background(), settlement)
	if err != nil {
		return err
	}
	x.body = append(x.body[:0], `{"counted":`...)
	x.body = strconv.AppendBool(x.body, counted)
	x.body = append(x.body, '}')
	writeJSON(x.RequestCtx, http.StatusOK, x.body)
	return nil
}

// startTiming returns the current time, or the zero time for a check that is not sampled.
func (x *exchange) startTiming() time.Time {
	x.checkCount++
	if x.checkCount%entrypoint.LatencySampleInterval != 1 {
		return time.Time{}
	}
	return time.Now()
}

// stopTiming omits a call with a queued decision, whose wait is deliberate.
func (s *Server) stopTiming(startedAt time.Time, decisions ...limiter.Decision) {
	if !startedAt.IsZero() && !slices.ContainsFunc(decisions, func(d limiter.Decision) bool { return d.Queued }) {
		s.config.ObserveLatency(time.Since(startedAt))
	}
}
