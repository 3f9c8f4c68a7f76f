package grpclimit

import (
	"context"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func TestUnary_RefundsOnlyServerErrors(t *testing.T) {
	l := limiter.New(limiter.Config{})
	defer l.Close(t.Context())
	if err := l.SetRules(
		rule.Rule{ID: "plan", Scope: rule.ScopeKey, Limit: 2, Window: "1h"},
		rule.Rule{ID: "slot", Scope: rule.ScopeGlobal, Limit: 1, Window: "1h", Algorithm: rule.Concurrency},
	); err != nil {
		t.Fatal(err)
	}
	ctx := metadata.NewIncomingContext(t.Context(), metadata.Pairs("authorization", "Bearer k"))
	for i, step := range []struct{ returned, expected codes.Code }{
		{codes.Unavailable, codes.Unavailable}, {codes.Internal, codes.Internal},
		{codes.NotFound, codes.NotFound}, {codes.Unknown, codes.Unknown}, {codes.OK, codes.ResourceExhausted},
	} {
		_, err := Unary(l, Options{})(ctx, nil, &grpc.UnaryServerInfo{FullMethod: "/shop.Orders/Create"}, func(context.Context, any) (any, error) {
			return nil, status.Error(step.returned, "")
		})
		if status.Code(err) != step.expected {
			t.Errorf("call %d: actual %v, expected %v", i, err, step.expected)
		}
	}
}
