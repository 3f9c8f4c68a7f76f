// Package jsonbody reads the JSON body of a request before its check, and keeps it for the upstream.
package jsonbody

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/internal/jsonutil"
	"github.com/weir-limiter/weir/limiterd/internal/contentcoding"
)

const (
	// maxBodyBytes holds the 32 MB that Anthropic's API accepts.
	maxBodyBytes = 32 << 20
	// maxBufferedBytes bounds all the bodies that have not been sent upstream yet: 16 of the largest.
	maxBufferedBytes = 512 << 20
	// smallBodyBytes is the size up to which a body is read even if the buffer is full, so that a few large uploads
	// can't block every login and short prompt. It is four times what a connection's headers may take.
	smallBodyBytes = 256 << 10
	// readTimeout admits the largest body at about 2 Mbit/s.
	readTimeout = 2 * time.Minute
	// initialBufferBytes holds a login or a short prompt. The buffer doubles as bytes arrive, whatever Content-Length claims.
	initialBufferBytes = 4 << 10
	// maxFieldBytes is the limit of /check for any text.
	maxFieldBytes = 16 << 10

	byteOrderMark = "\ufeff"
)

// Error is the reason for which a body is rejected. It never contains a value from the body.
type Error struct {
	Status int
	// Field is the name of a top-level field, or "body".
	Field, Problem string
}

func (e *Error) Error() string { return e.Field + ": " + e.Problem }

// NewFieldError returns an error with status 400.
func NewFieldError(field, problem string) *Error {
	return &Error{http.StatusBadRequest, field, problem}
}

var (
	errTooLarge   = &Error{http.StatusRequestEntityTooLarge, "body", fmt.Sprintf("a JSON body may have at most %d MiB", maxBodyBytes>>20)}
	errBufferFull = &Error{http.StatusServiceUnavailable, "body", "the proxy's buffer for request bodies is full: try again"}
	errTimeout    = &Error{http.StatusRequestTimeout, "body", fmt.Sprintf("did not arrive within %v", readTimeout)}
)

// Reader reads bodies within a shared memory limit. It is safe for concurrent use.
type Reader struct {
	// FieldNames are the top-level fields that [Body.FieldValues] can return.
	FieldNames    []string
	bufferedBytes atomic.Int64
	// maxBytes replaces maxBodyBytes in tests.
	maxBytes int
}

// Body replaces a request's body. It yields the same bytes, unless [Body.Replace] is called.
type Body struct {
	reader    *Reader
	source    io.Reader
	fields    map[string][]string
	heldBytes atomic.Int64
	// isComplete is set once the original body has been read to its end.
	isComplete bool
}

// Read replaces r.Body, and returns its decoded content if that is JSON. The caller must close the body, also after an error.
//
// If the Content-Type is JSON, the body must be valid. Any other is only searched for fields if it starts like an
// object, because many servers ignore the Content-Type. With isRequired every body counts as JSON, and a caller that
// has set no FieldNames validates it while parsing it.
func (rd *Reader) Read(w http.ResponseWriter, r *http.Request, isRequired bool) (body *Body, content []byte, err *Error) {
	body = &Body{reader: rd}
	isStrict := isRequired || r.ContentLength != 0 && isJSONType(r.Header.Get("Content-Type"))
	controller := http.NewResponseController(w)
	_ = controller.SetReadDeadline(time.Now().Add(readTimeout)) // both of net/http's servers support it
	raw, err := body.readContent(r.Body, isStrict)
	rest := r.Body
	if body.isComplete {
		rest = http.NoBody // the server closes the original when the response starts
	}
	body.source = io.MultiReader(bytes.NewReader(raw), rest)
	r.Body = body
	if err != nil && (isStrict || err != errTooLarge) {
		return body, nil, err
	}
	_ = controller.SetReadDeadline(time.Time{})
	if isStrict {
		content, err = body.decodeContent(raw, contentcoding.GetCoding(r.Header))
		if err == nil && (!isRequired || len(rd.FieldNames) > 0) {
			err = body.parseStrictly(content)
		}
		return body, content, err
	}
	// A large upload passes unless the limit cut its first object short, which may hide a field.
	_, parseErr := body.collectFields(bytes.TrimPrefix(raw, []byte(byteOrderMark)))
	if errors.Is(parseErr, io.ErrUnexpectedEOF) && err != nil {
		return body, nil, err
	}
	return body, nil, body.validateFields()
}

func isJSONType(contentType string) bool {
	mediaType, _, _ := strings.Cut(strings.ToLower(contentType), ";")
	mediaType = strings.TrimSpace(mediaType)
	isGRPC := strings.HasPrefix(mediaType, "application/grpc") || strings.HasPrefix(mediaType, "application/connect")
	return mediaType == "application/json" || strings.HasSuffix(mediaType, "+json") && !isGRPC // those frame their messages
}

// readContent returns what it has read, also with an error. Unless isStrict is set, it stops at a first
// character that can't start an object.
func (b *Body) readContent(source io.Reader, isStrict bool) ([]byte, *Error) {
	var content []byte
	needsFirstCharacter := !isStrict
	for {
		if len(content) == cap(content) {
			content = slices.Grow(content, max(len(content), initialBufferBytes))
		}
		n, err := source.Read(content[len(content):cap(content)])
		b.isComplete = err == io.EOF
		chunk := content[len(content):][:n]
		content = content[:len(content)+n]
		b.heldBytes.Add(int64(n))
		totalBytes := b.reader.bufferedBytes.Add(int64(n))
		if text := bytes.TrimLeft(chunk, jsonutil.Whitespace); needsFirstCharacter && len(text) > 0 {
			if text[0] != '{' && text[0] != byteOrderMark[0] {
				return content, nil
			}
			needsFirstCharacter = false
		}
		switch {
		case len(content) > cmp.Or(b.reader.maxBytes, maxBodyBytes):
			return content, errTooLarge
		case totalBytes > maxBufferedBytes && len(content) > smallBodyBytes:
			return content, errBufferFull
		case err == io.EOF:
			return content, nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return content, errTimeout
		case err != nil:
			return content, NewFieldError("body", "malformed or truncated")
		}
	}
}

func (b *Body) decodeContent(content []byte, coding string) ([]byte, *Error) {
	if coding != "" {
		decoder, err := contentcoding.NewReader(coding, bytes.NewReader(content))
		if err != nil {
			return nil, &Error{http.StatusUnsupportedMediaType, "body", err.Error()}
		}
		var readErr *Error
		if content, readErr = b.readContent(decoder, true); readErr != nil {
			return nil, readErr
		}
	}
	return bytes.TrimPrefix(content, []byte(byteOrderMark)), nil
}

func (b *Body) parseStrictly(content []byte) *Error {
	if rest, err := b.collectFields(content); err != nil || !jsonutil.IsBlank(rest) {
		b.fields = nil
		return ValidateSyntax(content) // a value other than an object has no fields
	}
	return b.validateFields()
}

// ValidateSyntax accepts any JSON value, and empty content.
func ValidateSyntax(content []byte) *Error {
	if len(content) > 0 && !jsontext.Value(content).IsValid(jsonutil.Lenient) {
		return NewFieldError("body", "not valid JSON in UTF-8")
	}
	return nil
}

// collectFields ignores the letter case of names, as Go's encoding/json and .NET do. It keeps two different
// values of a field, which suffice to show a conflict. It returns the results of [jsonutil.VisitMembers].
func (b *Body) collectFields(content []byte) (rest []byte, err error) {
	b.fields = map[string][]string{}
	return jsonutil.VisitMembers(content, func(member jsonutil.Member) {
		for _, name := range b.reader.FieldNames {
			values := b.fields[name]
			if len(values) == 2 || !strings.EqualFold(name, member.Name) {
				continue
			}
			if value := strings.TrimSpace(jsonutil.FormatScalar(member.Value)); value != "" && !slices.Contains(values, value) {
				b.fields[name] = append(values, value)
			}
		}
	})
}

func (b *Body) validateFields() *Error {
	for name, values := range b.fields {
		if slices.ContainsFunc(values, func(value string) bool { return len(value) > maxFieldBytes }) {
			b.fields = nil
			return NewFieldError(name, fmt.Sprintf("may have at most %d KiB", maxFieldBytes>>10))
		}
	}
	return nil
}

// FieldValues implements [identity.JSONBody].
func (b *Body) FieldValues(name string) []string { return b.fields[name] }

// Replace makes content, which is not encoded, the body of r.
func (b *Body) Replace(r *http.Request, content []byte) {
	b.source = io.MultiReader(bytes.NewReader(content)) // which drops content once it is read
	r.ContentLength = int64(len(content))
	r.TransferEncoding = nil
	r.Header.Del("Content-Encoding")
}

// Read releases the body's memory at its end, so that a long response does not hold it.
func (b *Body) Read(p []byte) (int, error) {
	n, err := b.source.Read(p)
	if err != nil {
		_ = b.Close()
	}
	return n, err
}

// Close releases the body's part of the memory limit. The server closes the original body.
func (b *Body) Close() error {
	b.reader.bufferedBytes.Add(-b.heldBytes.Swap(0))
	return nil
}
