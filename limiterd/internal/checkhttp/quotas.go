package checkhttp

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/weir-limiter/weir/limiter"
)

func (s *Server) handleQuotas(x *exchange) error {
	var request limiter.Request
	if err := x.decoder.DecodeCheck(x.PostBody(), &request); err != nil {
		return err
	}
	quotas, err := s.config.Limiter.GetQuotas(context.Background(), request)
	if err != nil {
		return err
	}
	body, err := json.Marshal(map[string][]limiter.Quota{"quotas": quotas})
	if err != nil {
		return err
	}
	writeJSON(x.RequestCtx, http.StatusOK, body)
	return nil
}
