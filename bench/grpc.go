package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"runtime"
	"sync"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	envoy "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	gubernator "github.com/gubernator-io/gubernator/v2"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/protobuf/proto"
)

// grpcClient sends a template as raw HTTP/2 frames, because grpc-go's client uses more CPU than the faster
// servers do. All callers share one connection, like the requests of one Envoy thread.
type grpcClient struct {
	address, method string
	template        proto.Message
	isRefused       func(reply []byte) (bool, error)
	conn            *grpcConn
}

// grpcPrefixSize is the size of the flag and the length that come before a message.
const grpcPrefixSize = 5

func (g *grpcClient) dial(ctx context.Context) (_ caller, err error) {
	if g.conn == nil {
		if g.conn, err = dialGRPC(ctx, g.address, g.method); err != nil {
			return nil, err
		}
	}
	message := must(proto.Marshal(g.template))
	request := compileTemplate(string(append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)), 1)
	s := &stream{ended: make(chan struct{}, 1)}
	return func(next func() int) (allowed, refused int, err error) {
		if err := g.conn.call(s, request(next)); err != nil {
			return 0, 0, err
		}
		isRefused, err := g.isRefused(s.reply[grpcPrefixSize:])
		if isRefused {
			return 0, 1, err
		}
		return 1, 0, err
	}, nil
}

// formatValueTemplate returns an attribute's value with its placeholder, in the same format as over HTTP.
func formatValueTemplate(attribute string) string {
	if attribute == "tenant" {
		return "t_" + tenantPlaceholder
	}
	return attribute[:1] + "_" + keyPlaceholder
}

func newEnvoyClient(address string, descriptors int) *grpcClient {
	request := &envoy.RateLimitRequest{Domain: "bench"}
	for _, name := range ruleAttributes[:descriptors] {
		entries := []*common.RateLimitDescriptor_Entry{{Key: name, Value: formatValueTemplate(name)}}
		request.Descriptors = append(request.Descriptors, &common.RateLimitDescriptor{Entries: entries})
	}
	// The overall code is a reply's first field.
	ok := must(proto.Marshal(&envoy.RateLimitResponse{OverallCode: envoy.RateLimitResponse_OK}))
	return &grpcClient{
		address: address, method: envoy.RateLimitService_ShouldRateLimit_FullMethodName, template: request,
		isRefused: func(reply []byte) (bool, error) { return !bytes.HasPrefix(reply, ok), nil },
	}
}

func newGubernatorClient(address string, limits int) *grpcClient {
	request := &gubernator.GetRateLimitsReq{}
	for _, name := range ruleAttributes[:limits] {
		request.Requests = append(request.Requests, &gubernator.RateLimitReq{
			Name: name, UniqueKey: formatValueTemplate(name), Hits: 1, Limit: getLimit(name), Duration: 60_000,
		})
	}
	isRefused := func(reply []byte) (overLimit bool, err error) {
		var response gubernator.GetRateLimitsResp
		err = proto.Unmarshal(reply, &response)
		for _, r := range response.Responses {
			overLimit = overLimit || r.Status == gubernator.Status_OVER_LIMIT
			if r.Error != "" {
				err = fmt.Errorf("gubernator: %s", r.Error)
			}
		}
		return overLimit, err
	}
	return &grpcClient{address: address, method: gubernator.V1_GetRateLimits_FullMethodName, template: request, isRefused: isRefused}
}

type stream struct {
	reply []byte
	ended chan struct{}
}

// grpcConn ignores the server's flow control, whose smallest window exceeds the size of requestsInFlight
// requests. Writes go to a bufio.Writer, which returns their first error from Flush.
type grpcConn struct {
	// ctx is canceled, with the cause, when the connection fails.
	ctx         context.Context
	cancel      context.CancelCauseFunc
	flushSignal chan struct{}

	mu     sync.Mutex
	out    *bufio.Writer
	framer *http2.Framer
	// headers is the block for the next call, and indexedHeaders is the HPACK-indexed block for every call but the first.
	headers, indexedHeaders []byte
	lastID                  uint32
	streams                 map[uint32]*stream
}

func dialGRPC(ctx context.Context, address, method string) (*grpcConn, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	c := &grpcConn{flushSignal: make(chan struct{}, 1), out: bufio.NewWriterSize(conn, 1<<16), lastID: 1, streams: map[uint32]*stream{}}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	context.AfterFunc(c.ctx, func() { _ = conn.Close() })
	c.framer = http2.NewFramer(c.out, bufio.NewReaderSize(conn, 1<<16))
	c.framer.SetReuseFrames()

	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for _, headers := range []*[]byte{&c.headers, &c.indexedHeaders} {
		for _, field := range [][2]string{
			{":method", "POST"}, {":scheme", "http"}, {":path", method}, {":authority", "bench"},
			{"te", "trailers"}, {"content-type", "application/grpc"}, {"grpc-timeout", "30S"}, // Envoy always sends a timeout
		} {
			_ = encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]})
		}
		*headers = bytes.Clone(block.Next(block.Len()))
	}
	_, _ = c.out.WriteString(http2.ClientPreface)
	_ = c.framer.WriteSettings()
	_ = c.framer.WriteWindowUpdate(0, math.MaxInt32/2)
	go func() { c.cancel(c.readFrames()) }()
	go func() { c.cancel(c.flushWrites()) }()
	return c, c.writeFrames(func() error { return nil })
}

func (c *grpcConn) call(s *stream, request []byte) error {
	s.reply = s.reply[:0]
	err := c.writeFrames(func() error {
		c.lastID += 2
		c.streams[c.lastID] = s
		_ = c.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: c.lastID, BlockFragment: c.headers, EndHeaders: true})
		c.headers = c.indexedHeaders
		return c.framer.WriteData(c.lastID, true, request)
	})
	if err != nil {
		return err
	}
	select {
	case <-s.ended:
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	}
	if len(s.reply) <= grpcPrefixSize {
		return errors.New("a gRPC call ended without a reply")
	}
	return nil
}

func (c *grpcConn) writeFrames(frames func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case c.flushSignal <- struct{}{}:
	default:
	}
	return frames()
}

// flushWrites sends the buffered frames. It yields first, so that other callers can add theirs, as in an event loop.
func (c *grpcConn) flushWrites() (err error) {
	for err == nil {
		select {
		case <-c.flushSignal:
		case <-c.ctx.Done():
			return nil
		}
		runtime.Gosched()
		c.mu.Lock()
		err = c.out.Flush()
		c.mu.Unlock()
	}
	return err
}

func (c *grpcConn) readFrames() (err error) {
	for received := uint32(0); err == nil; {
		var frame http2.Frame
		frame, err = c.framer.ReadFrame()
		switch f := frame.(type) {
		case *http2.DataFrame:
			s := c.findStream(f.StreamID, false)
			s.reply = append(s.reply, f.Data()...)
			received += f.Length
			if received > 1<<20 {
				err = c.writeFrames(func() error { return c.framer.WriteWindowUpdate(0, received) })
				received = 0
			}
		case *http2.HeadersFrame:
			if f.StreamEnded() {
				c.findStream(f.StreamID, true).ended <- struct{}{}
			}
		case *http2.SettingsFrame:
			if !f.IsAck() {
				err = c.writeFrames(c.framer.WriteSettingsAck)
			}
		case *http2.PingFrame:
			err = c.writeFrames(func() error { return c.framer.WritePing(true, f.Data) })
		case *http2.RSTStreamFrame, *http2.GoAwayFrame:
			err = fmt.Errorf("the server sent %v", f)
		}
	}
	return err
}

func (c *grpcConn) findStream(id uint32, ended bool) *stream {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.streams[id]
	if ended {
		delete(c.streams, id)
	}
	return s
}
