// Package grpclimit has rate-limiting interceptors for gRPC servers. A call's endpoint is its full method
// name, such as /shop.Orders/Create, its method is POST, and its host is its authority.
package grpclimit

import (
	"context"
	"net/http"
	"slices"

	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/guard"
	"github.com/weir-limiter/weir/limiter/identity"
	"github.com/weir-limiter/weir/limiter/wire"
)

// Options configure the interceptors. The zero value is safe for untrusted clients.
type Options struct {
	// Identity reads metadata as headers.
	Identity identity.Config
	Headers  wire.HeaderStyle
	// Describe adds what only the service knows, such as the authenticated user or an estimated cost.
	Describe func(context.Context, *limiter.Request)
}

// Unary checks each call with l. A rejection is RESOURCE_EXHAUSTED, with ErrorInfo and RetryInfo details.
// Afterwards it frees the call's slots, refunds a server error, and applies [guard.SetCost].
func Unary(l guard.Limiter, options Options) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (response any, err error) {
		err = options.runHandler(ctx, l, info.FullMethod, func(ctx context.Context) (err error) {
			response, err = handler(ctx, request)
			return err
		})
		return response, err
	}
}

// Stream is [Unary] for streams. A stream is checked once, as it opens, and holds its slots until it ends.
func Stream(l guard.Limiter, options Options) grpc.StreamServerInterceptor {
	return func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		return options.runHandler(stream.Context(), l, info.FullMethod, func(ctx context.Context) error {
			return handler(service, admittedStream{stream, ctx})
		})
	}
}

func (o *Options) runHandler(ctx context.Context, l guard.Limiter, method string, handler func(context.Context) error) error {
	g := guard.Acquire(l)
	defer g.Release()
	err := o.checkCall(ctx, g, method)
	if err != nil {
		return convertStatus(wire.NewGRPCError(err))
	}
	headers := metadata.MD{}
	for _, header := range new(wire.Headers).Build(&g.Decision, o.Headers) {
		headers.Set(header.Name, string(header.Value))
	}
	_ = grpc.SetHeader(ctx, headers) // fails only if an outer interceptor has sent the headers
	if !g.Decision.Allowed {
		return convertStatus(wire.NewGRPCRejection(&g.Decision))
	}
	admission := new(guard.Admission)
	g.Admit(ctx, admission)
	httpStatus := http.StatusInternalServerError // remains if the handler panics
	defer func() { g.Settle(httpStatus) }()
	err = handler(admission)
	httpStatus = wire.MapGRPCCode(uint32(status.Code(err)))
	return err
}

func (o *Options) checkCall(ctx context.Context, g *guard.Guard, method string) error {
	var remoteAddress string
	if p, ok := peer.FromContext(ctx); ok && p.Addr != nil {
		remoteAddress = p.Addr.String()
	}
	call := identity.Call{Peer: identity.ParsePeer(remoteAddress), Method: http.MethodPost, Target: method, Headers: incomingMetadata{ctx}}
	if authorities := call.Headers.Values(":authority"); len(authorities) > 0 {
		call.Host = authorities[0]
	}
	var request limiter.Request
	if err := o.Identity.Describe(&call, &request); err != nil {
		return err
	}
	if o.Describe != nil {
		o.Describe(ctx, &request)
		request.Attributes = slices.Clip(request.Attributes) // the callback's slice may be shared
	}
	call.AddHost(&request)
	return g.Check(ctx, &request)
}

func convertStatus(s wire.GRPCStatus) error {
	var decoded statuspb.Status
	if err := proto.Unmarshal(s.Marshal(), &decoded); err != nil {
		return err
	}
	return status.ErrorProto(&decoded)
}

type incomingMetadata struct{ ctx context.Context }

func (m incomingMetadata) Values(name string) []string {
	return metadata.ValueFromIncomingContext(m.ctx, name)
}

// admittedStream is a stream whose context is its [guard.Admission].
type admittedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s admittedStream) Context() context.Context { return s.ctx }
