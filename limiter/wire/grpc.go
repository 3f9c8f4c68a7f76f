package wire

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/weir-limiter/weir/limiter"
)

// The gRPC status codes that Weir sends or interprets. They are repeated here so that
// a program that only serves HTTP does not link gRPC.
const (
	grpcInvalidArgument   = 3
	grpcDeadlineExceeded  = 4
	grpcResourceExhausted = 8
	grpcInternal          = 13
	grpcUnavailable       = 14
)

// IsGRPC reports whether a request's Content-Type is that of gRPC or gRPC-Web.
func IsGRPC(contentType string) bool { return strings.HasPrefix(contentType, "application/grpc") }

// MapGRPCCode returns the HTTP status with which a call that ended with the gRPC code is settled.
// UNKNOWN is any plain error, mostly the client's own, so it is not refunded.
func MapGRPCCode(code uint32) int {
	if code == grpcUnavailable || code == grpcInternal || code == grpcDeadlineExceeded {
		return http.StatusInternalServerError
	}
	return http.StatusOK
}

// GRPCStatus is a gRPC error.
type GRPCStatus struct {
	code    uint64
	message string
	// details is the encoded field 3 of google.rpc.Status.
	details []byte
}

// NewGRPCRejection returns RESOURCE_EXHAUSTED, with the details ErrorInfo and RetryInfo.
func NewGRPCRejection(d *limiter.Decision) GRPCStatus {
	errorInfo := appendBytesField(nil, 1, "RATE_LIMITED") // reason
	errorInfo = appendBytesField(errorInfo, 2, "weir")    // domain
	for _, entry := range [][2]string{{"reason", string(d.Reason)}, {"rule", d.Rule}, {"scope", string(d.Scope)}} {
		encoded := appendBytesField(nil, 1, entry[0])
		encoded = appendBytesField(encoded, 2, entry[1])
		errorInfo = appendBytesField(errorInfo, 3, encoded) // metadata
	}
	status := GRPCStatus{code: grpcResourceExhausted, message: fmt.Sprintf("rate limited by rule %s (%s)", d.Rule, d.Reason)}
	status.addDetail("ErrorInfo", errorInfo)
	if d.RetryAfter > 0 {
		delay := appendVarintField(nil, 1, uint64(d.RetryAfter/time.Second))
		delay = appendVarintField(delay, 2, uint64(d.RetryAfter%time.Second))
		status.addDetail("RetryInfo", appendBytesField(nil, 1, delay))
	}
	return status
}

// NewGRPCError returns INVALID_ARGUMENT for a [*limiter.RequestError], and INTERNAL for any other error of a check.
func NewGRPCError(err error) GRPCStatus {
	if requestErr, ok := errors.AsType[*limiter.RequestError](err); ok {
		return GRPCStatus{code: grpcInvalidArgument, message: requestErr.Error()}
	}
	return GRPCStatus{code: grpcInternal, message: "the rate limit could not be checked"}
}

// addDetail appends a google.protobuf.Any that holds a message of package google.rpc.
func (s *GRPCStatus) addDetail(messageType string, message []byte) {
	detail := appendBytesField(nil, 1, "type.googleapis.com/google.rpc."+messageType)
	detail = appendBytesField(detail, 2, message)
	s.details = appendBytesField(s.details, 3, detail)
}

// Marshal encodes s as a google.rpc.Status.
func (s GRPCStatus) Marshal() []byte {
	encoded := appendVarintField(nil, 1, s.code)
	encoded = appendBytesField(encoded, 2, strings.ToValidUTF8(s.message, "\ufffd"))
	return append(encoded, s.details...)
}

// SetHeaders makes a response without a body carry s, which gRPC calls Trailers-Only.
// The contentType is the request's.
func (s GRPCStatus) SetHeaders(response HeaderWriter, contentType string) {
	response.Set("Content-Type", contentType)
	response.Set("Grpc-Status", strconv.FormatUint(s.code, 10))
	response.Set("Grpc-Message", url.PathEscape(s.message))
	response.Set("Grpc-Status-Details-Bin", base64.RawStdEncoding.EncodeToString(s.Marshal()))
}

// A protobuf field's tag is its number, shifted left by 3, plus its wire type: 0 for a varint and 2 for bytes.

func appendVarintField(b []byte, number byte, value uint64) []byte {
	return binary.AppendUvarint(append(b, number<<3), value)
}

func appendBytesField[T string | []byte](b []byte, number byte, value T) []byte {
	b = binary.AppendUvarint(append(b, number<<3|2), uint64(len(value)))
	return append(b, value...)
}
