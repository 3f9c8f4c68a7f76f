// Package rls serves Envoy's RateLimitService v3 from a limiter, with gRPC health and reflection.
package rls

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/identity"
	"github.com/weir-limiter/weir/limiter/wire"
)

// Config configures a [Server]. The zero value has no authentication, no TLS and the default headers.
type Config struct {
	// Authorize, if set, validates the token that each call must carry as "authorization: Bearer …" metadata.
	Authorize func(token string) bool
	// Ready, if set, gives the health status. The default is whether the limiter has rules.
	Ready   func() bool
	TLS     *tls.Config
	Headers wire.HeaderStyle
}

// Server is a gRPC server for Envoy. It runs goroutines until [Server.Shutdown].
type Server struct {
	limiter *limiter.Limiter
	config  Config
	grpc    *grpc.Server
	drain   context.CancelFunc
}

const (
	// maxMessageBytes exceeds what a client can make Envoy send, because Envoy admits a request whose call fails.
	maxMessageBytes = 4 << 20
	// streamWorkers is the number of goroutines that keep their grown stacks between calls. It covers 250,000 calls
	// per second that each wait 1 ms for Redis; beyond it, gRPC starts a goroutine per call.
	streamWorkers = 256
	// flowWindowBytes holds thousands of calls. A static window disables gRPC's bandwidth estimation pings.
	flowWindowBytes = 1 << 20
)

// New returns a server that decides with l. It is healthy once l has rules.
func New(l *limiter.Limiter, config Config) *Server {
	options := []grpc.ServerOption{
		grpc.ForceServerCodecV2(codec{encoding.GetCodecV2(proto.Name)}),
		grpc.MaxRecvMsgSize(maxMessageBytes),
		grpc.NumStreamWorkers(streamWorkers),
		grpc.StaticStreamWindowSize(flowWindowBytes),
		grpc.StaticConnWindowSize(4 * flowWindowBytes),
		grpc.ConnectionTimeout(10 * time.Second),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute}),
		// gRPC's default policy disconnects an Envoy that pings more than once in five minutes.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
	}
	if config.TLS != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(config.TLS)))
	}
	if config.Ready == nil {
		config.Ready = l.Ready
	}
	draining, drain := context.WithCancel(context.Background())
	s := &Server{limiter: l, config: config, grpc: grpc.NewServer(options...), drain: drain}

	service := rlsv3.RateLimitService_ServiceDesc
	service.Methods = []grpc.MethodDesc{{MethodName: service.Methods[0].MethodName, Handler: s.shouldRateLimit}}
	s.grpc.RegisterService(&service, nil)
	grpc_health_v1.RegisterHealthServer(s.grpc, &healthServer{ready: config.Ready, draining: draining})
	reflection.Register(s.grpc)
	return s
}

// Serve accepts connections on listener, and returns nil after [Server.Shutdown].
func (s *Server) Serve(listener net.Listener) error { return s.grpc.Serve(listener) }

// Shutdown waits for the calls in flight, and cancels them when ctx ends.
func (s *Server) Shutdown(ctx context.Context) error {
	s.drain()
	defer context.AfterFunc(ctx, s.grpc.Stop)()
	s.grpc.GracefulStop()
	return ctx.Err()
}

var callPool = sync.Pool{New: func() any { return new(call) }}

func (s *Server) shouldRateLimit(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
	if s.config.Authorize != nil && !s.isAuthorized(ctx) {
		return nil, status.Error(codes.Unauthenticated, "send the check token as the metadata authorization: Bearer TOKEN (in Envoy, initial_metadata)")
	}
	c := callPool.Get().(*call)
	defer callPool.Put(c)
	if err := decode(&c.request); err != nil {
		return nil, err
	}
	shortened := shortenDeadline(ctx)
	defer shortened.stopTimer()
	if err := c.decide(shortened, s.limiter); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return c.encodeResponse(s.config.Headers), nil
}

func (s *Server) isAuthorized(ctx context.Context) bool {
	for _, value := range metadata.ValueFromIncomingContext(ctx, "authorization") {
		if token := identity.ParseBearerToken(value); token != "" && s.config.Authorize(token) {
			return true
		}
	}
	return false
}
