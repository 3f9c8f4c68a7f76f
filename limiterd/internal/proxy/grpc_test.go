package proxy

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

// echoStream returns each number. The first negative one ends the call with that code, negated.
// The call's cost is the sum of the numbers, if that is positive.
func echoStream(_ any, stream grpc.ServerStream) error {
	var sum int64
	for {
		var number wrapperspb.Int64Value
		if stream.RecvMsg(&number) != nil {
			break
		}
		if number.Value < 0 {
			return status.Error(codes.Code(-number.Value), "from the upstream")
		}
		sum += number.Value
		if err := stream.SendMsg(&number); err != nil {
			return err
		}
	}
	stream.SetTrailer(metadata.Pairs("weir-cost", fmt.Sprint(sum), "checksum", "abc"))
	return nil
}

// startGRPCProxy returns a grpc-go client of a proxy in front of a grpc-go server, with TLS on both sides or neither.
func startGRPCProxy(t *testing.T, rules string, useTLS bool) *grpc.ClientConn {
	options := []grpc.ServerOption{grpc.UnknownServiceHandler(echoStream)}
	var config Config
	scheme := "http"
	clientCredentials := insecure.NewCredentials()
	var clientTLS *tls.Config
	if useTLS {
		certified := httptest.NewTLSServer(nil) // supplies a certificate for 127.0.0.1 and its root
		certified.Close()
		config.TLS = &tls.Config{Certificates: certified.TLS.Certificates}
		clientTLS = &tls.Config{RootCAs: certified.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}
		options = append(options, grpc.Creds(credentials.NewTLS(config.TLS)))
		scheme = "https"
		clientCredentials = credentials.NewTLS(clientTLS)
	}
	upstream := grpc.NewServer(options...)
	listener := testclient.Listen(t)
	go func() { _ = upstream.Serve(listener) }()
	t.Cleanup(upstream.Stop)

	proxy := startServer(t, rules, config, scheme+"://"+listener.Addr().String())
	proxy.transport.https.TLSClientConfig = clientTLS.Clone()
	conn, err := grpc.NewClient(strings.TrimPrefix(proxy.url, "http://"), grpc.WithTransportCredentials(clientCredentials))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestGRPC_UnaryStatusesAndRejection(t *testing.T) {
	for _, useTLS := range []bool{false, true} {
		t.Run(fmt.Sprint("TLS=", useTLS), func(t *testing.T) {
			conn := startGRPCProxy(t, `rules: [{id: two, scope: global, limit: 2, window: 2h}]`, useTLS)
			var err error
			for i, step := range []struct {
				number   int64
				expected codes.Code
			}{
				{-int64(codes.Unavailable), codes.Unavailable}, // refunded
				{-int64(codes.NotFound), codes.NotFound},
				{1, codes.OK},
				{1, codes.ResourceExhausted},
			} {
				err = conn.Invoke(t.Context(), "/test.Echo/Unary", wrapperspb.Int64(step.number), new(wrapperspb.Int64Value))
				if status.Code(err) != step.expected {
					t.Fatalf("call %d: error = %v, expected %s", i, err, step.expected)
				}
			}
			rejection := status.Convert(err)
			details := rejection.Details()
			if rejection.Message() != "rate limited by rule two (limit)" || len(details) != 2 {
				t.Fatalf("rejection = %v with %v, expected the rule and two details", err, details)
			}
			name := details[0].(*errdetails.ErrorInfo).GetMetadata()["rule"]
			delay := details[1].(*errdetails.RetryInfo).GetRetryDelay().AsDuration()
			if name != "two" || delay < 55*time.Minute || delay > time.Hour {
				t.Errorf("rule = %q, delay = %s; expected two and just under 1h", name, delay)
			}
		})
	}
}

func TestGRPC_BidirectionalStreamWithCostTrailer(t *testing.T) {
	conn := startGRPCProxy(t, `rules:
  - {id: tokens, scope: global, limit: 600, window: 300d}
  - {id: slots, scope: global, limit: 1000, window: 1h, algorithm: concurrency}`, false)
	stream, err := conn.NewStream(t.Context(), &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, "/test.Echo/Stream")
	if err != nil {
		t.Fatal(err)
	}
	var echoed wrapperspb.Int64Value
	for _, number := range []int64{100, 200} {
		if err := errors.Join(stream.SendMsg(wrapperspb.Int64(number)), stream.RecvMsg(&echoed)); err != nil || echoed.Value != number {
			t.Fatalf("received %d, %v; expected %d", echoed.Value, err, number)
		}
	}
	_ = stream.CloseSend()
	if err := stream.RecvMsg(&echoed); !errors.Is(err, io.EOF) {
		t.Fatalf("error = %v, expected EOF", err)
	}
	if actual, expected := stream.Trailer(), metadata.Pairs("checksum", "abc"); !reflect.DeepEqual(actual, expected) {
		t.Errorf("trailer = %v, expected %v", actual, expected)
	}
	var header metadata.MD
	err = conn.Invoke(t.Context(), "/test.Echo/Unary", wrapperspb.Int64(1), &echoed, grpc.Header(&header))
	if actual := header.Get("ratelimit-remaining"); err != nil || !slices.Equal(actual, []string{"299"}) {
		t.Errorf("remaining = %v, %v; expected 299", actual, err)
	}
}
