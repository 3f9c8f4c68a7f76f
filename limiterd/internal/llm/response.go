package llm

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/weir-limiter/weir/internal/jsonutil"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiterd/internal/contentcoding"
)

// meter observes a response.
type meter interface {
	// countTokens is called once the body is closed. isExact is false if any count is an estimate.
	countTokens() (counts tokenCounts, isExact bool)
}

// fixedMeter is for a response whose body is not read.
type fixedMeter struct {
	counts  tokenCounts
	isExact bool
}

func (m fixedMeter) countTokens() (tokenCounts, bool) { return m.counts, m.isExact }

// PrepareHeaders limits the upstream to codings that can be metered. A stream gets none, since a compressor delays events.
func (c *Call) PrepareHeaders(header http.Header) {
	if c.isStream {
		header.Del("Accept-Encoding")
	}
	contentcoding.RestrictAccepted(header)
}

// WatchResponse wraps the body of the upstream's response.
func (c *Call) WatchResponse(response *http.Response) {
	if response.StatusCode/100 != 2 { // providers don't bill a failed request
		c.meter = fixedMeter{isExact: true}
		return
	}
	coding := contentcoding.GetCoding(response.Header)
	if !strings.HasPrefix(strings.ToLower(response.Header.Get("Content-Type")), "text/event-stream") {
		document := newDocumentMeter(c, response.Body, coding)
		c.meter = document
		response.Body = document
		return
	}
	decoded, err := contentcoding.NewReader(coding, response.Body)
	if err != nil {
		c.meter = fixedMeter{counts: c.estimate}
		return
	}
	stream := &streamMeter{Closer: response.Body, call: c, source: decoded}
	c.meter = stream
	response.Body = stream
	response.ContentLength = -1
	response.Header.Del("Content-Length")
	response.Header.Del("Content-Encoding")
}

// CountUnits returns what the call is charged, once its response has ended. isExact is false if that is an estimate.
func (c *Call) CountUnits(isClientGone bool) (units limiter.Units, isExact bool) {
	switch {
	case c.meter != nil:
		counts, isExact := c.meter.countTokens()
		return counts.listUnits(), isExact
	case isClientGone: // the upstream has received the input
		return tokenCounts{uncachedInput: c.estimate.uncachedInput}.listUnits(), false
	}
	return tokenCounts{}.listUnits(), true
}

// documentMeter passes a JSON response through unchanged. A goroutine scans a copy for the usage, in constant
// memory, because embeddings can take hundreds of megabytes.
type documentMeter struct {
	io.ReadCloser
	call       *Call
	scanInput  *io.PipeWriter
	isComplete bool

	// scanned is closed once the fields below are final.
	scanned      chan struct{}
	usage        *usage
	decodedBytes int64
}

func newDocumentMeter(call *Call, body io.ReadCloser, coding string) *documentMeter {
	pipeReader, pipeWriter := io.Pipe()
	m := &documentMeter{ReadCloser: body, call: call, scanInput: pipeWriter, scanned: make(chan struct{})}
	go func() {
		defer close(m.scanned)
		defer pipeReader.Close()
		if decoded, err := contentcoding.NewReader(coding, pipeReader); err == nil {
			decoder := newBoundedDecoder(decoded, maxLineBytes)
			m.usage = scanUsage(decoder)
			m.decodedBytes = decoder.InputOffset() + int64(len(decoder.UnreadBuffer()))
		}
	}()
	return m
}

var errTokenTooLong = errors.New("a token of the response is too long to buffer")

// boundedSource fails once its decoder, which buffers each token whole, is more than maxTokenBytes behind it.
type boundedSource struct {
	source                   io.Reader
	decoder                  *jsontext.Decoder
	readBytes, maxTokenBytes int64
}

func newBoundedDecoder(source io.Reader, maxTokenBytes int64) *jsontext.Decoder {
	bounded := &boundedSource{source: source, maxTokenBytes: maxTokenBytes}
	bounded.decoder = jsontext.NewDecoder(bounded, jsonutil.Lenient)
	return bounded.decoder
}

func (b *boundedSource) Read(p []byte) (int, error) {
	if b.readBytes-b.decoder.InputOffset() > b.maxTokenBytes {
		return 0, errTokenTooLong
	}
	n, err := b.source.Read(p)
	b.readBytes += int64(n)
	return n, err
}

// scanUsage returns the top-level field usage, or nil.
func scanUsage(decoder *jsontext.Decoder) (found *usage) {
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return nil
	}
	for {
		name, err := decoder.ReadToken()
		if err != nil || name.Kind() != '"' {
			return nil
		}
		if name.String() == "usage" {
			if json.UnmarshalDecode(decoder, &found) != nil {
				return nil
			}
			return found
		}
		if decoder.SkipValue() != nil {
			return nil
		}
	}
}

func (m *documentMeter) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p)
	if n > 0 {
		_, _ = m.scanInput.Write(p[:n]) // fails once the scan has ended
	}
	m.isComplete = err == io.EOF
	return n, err
}

func (m *documentMeter) countTokens() (tokenCounts, bool) {
	_ = m.scanInput.Close()
	<-m.scanned
	if m.usage != nil {
		return m.usage.countTokens(m.call.api), true
	}
	counts := m.call.estimate
	if !m.isComplete {
		counts.output = min(counts.output, m.decodedBytes/bytesPerToken)
	}
	return counts, false
}
