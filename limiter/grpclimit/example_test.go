package grpclimit_test

import (
	"context"
	"fmt"
	"log"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/grpclimit"
	"github.com/weir-limiter/weir/rule"
)

func Example() {
	l := limiter.New(limiter.Config{})
	defer l.Close(context.Background())
	if err := l.SetRules(rule.Rule{ID: "per-ip", Scope: rule.ScopeIP, Limit: 1, Window: "1h"}); err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer(
		grpc.ChainUnaryInterceptor(grpclimit.Unary(l, grpclimit.Options{})),
		grpc.ChainStreamInterceptor(grpclimit.Stream(l, grpclimit.Options{})),
	)
	defer server.Stop()

	healthpb.RegisterHealthServer(server, health.NewServer())
	conn := serve(server)
	defer conn.Close()
	for range 2 {
		var headers metadata.MD
		_, err := healthpb.NewHealthClient(conn).Check(context.Background(), &healthpb.HealthCheckRequest{}, grpc.Header(&headers))
		fmt.Println(status.Code(err), headers.Get("ratelimit-remaining"), len(status.Convert(err).Details()))
	}
	// Output:
	// OK [0] 0
	// ResourceExhausted [0] 2
}

func serve(server *grpc.Server) *grpc.ClientConn {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	return conn
}
