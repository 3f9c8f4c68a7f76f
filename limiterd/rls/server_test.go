package rls

import (
	"testing"

	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"github.com/weir-limiter/weir/limiter"
)

func TestServer_TokenIsRequiredExceptForHealth(t *testing.T) {
	c := startServer(t, newLimiter(t, limiter.Config{}, perTenant), Config{Authorize: func(token string) bool { return token == "right" }})
	for value, expected := range map[string]codes.Code{"": codes.Unauthenticated, "Bearer wrong": codes.Unauthenticated, "bearer right": codes.OK} {
		ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", value)
		_, err := c.send(ctx, newRequest(newDescriptor("a", "b")))
		expectEqual(t, "code for authorization "+value, status.Code(err), expected)
	}
	response, err := healthv1.NewHealthClient(c.conn).Check(t.Context(), &healthv1.HealthCheckRequest{})
	requireNoError(t, err)
	expectEqual(t, "health", response.GetStatus(), healthv1.HealthCheckResponse_SERVING)
}

func TestServer_HealthFollowsRulesAndShutdown(t *testing.T) {
	c := startWithRules(t)
	watch, err := healthv1.NewHealthClient(c.conn).Watch(t.Context(), &healthv1.HealthCheckRequest{})
	requireNoError(t, err)
	expectStatus := func(expected healthv1.HealthCheckResponse_ServingStatus) {
		t.Helper()
		response, err := watch.Recv()
		requireNoError(t, err)
		expectEqual(t, "health", response.GetStatus(), expected)
	}
	expectStatus(healthv1.HealthCheckResponse_NOT_SERVING)
	requireNoError(t, c.limiter.SetRules())
	expectStatus(healthv1.HealthCheckResponse_SERVING)
	requireNoError(t, c.server.Shutdown(t.Context()))
	expectStatus(healthv1.HealthCheckResponse_NOT_SERVING)
}

func TestServer_ReflectionDescribesService(t *testing.T) {
	stream, err := reflectionv1.NewServerReflectionClient(startWithRules(t).conn).ServerReflectionInfo(t.Context())
	requireNoError(t, err)
	requireNoError(t, stream.Send(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_FileContainingSymbol{
		FileContainingSymbol: "envoy.service.ratelimit.v3.RateLimitService",
	}}))
	response, err := stream.Recv()
	requireNoError(t, err)
	if len(response.GetFileDescriptorResponse().GetFileDescriptorProto()) == 0 {
		t.Errorf("response = %v, expected a file descriptor", response)
	}
}
