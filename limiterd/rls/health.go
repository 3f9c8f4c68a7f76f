package rls

import (
	"context"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

// healthServer polls readiness, and ends its watches at shutdown. Those of gRPC's implementation would block GracefulStop.
type healthServer struct {
	healthv1.UnimplementedHealthServer
	ready    func() bool
	draining context.Context
}

// watchInterval is the polling period of a watch, well below the usual probe period of one second.
const watchInterval = 250 * time.Millisecond

func (h *healthServer) getStatus(service string) healthv1.HealthCheckResponse_ServingStatus {
	switch {
	// "ratelimit" is the name that probes of envoyproxy/ratelimit ask for.
	case service != "" && service != "ratelimit" && service != rlsv3.RateLimitService_ServiceDesc.ServiceName:
		return healthv1.HealthCheckResponse_SERVICE_UNKNOWN
	case h.ready() && h.draining.Err() == nil:
		return healthv1.HealthCheckResponse_SERVING
	}
	return healthv1.HealthCheckResponse_NOT_SERVING
}

func (h *healthServer) Check(_ context.Context, request *healthv1.HealthCheckRequest) (*healthv1.HealthCheckResponse, error) {
	state := h.getStatus(request.GetService())
	if state == healthv1.HealthCheckResponse_SERVICE_UNKNOWN {
		return nil, status.Error(codes.NotFound, "unknown service: leave the name empty")
	}
	return &healthv1.HealthCheckResponse{Status: state}, nil
}

func (h *healthServer) Watch(request *healthv1.HealthCheckRequest, stream healthv1.Health_WatchServer) error {
	for lastSent := healthv1.HealthCheckResponse_UNKNOWN; ; {
		isDraining := h.draining.Err() != nil
		if state := h.getStatus(request.GetService()); state != lastSent {
			if err := stream.Send(&healthv1.HealthCheckResponse{Status: state}); err != nil {
				return err
			}
			lastSent = state
		}
		if isDraining {
			return nil
		}
		select {
		case <-time.After(watchInterval):
		case <-h.draining.Done():
		case <-stream.Context().Done():
			return stream.Context().Err()
		}
	}
}
