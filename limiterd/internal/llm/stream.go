package llm

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"
	"slices"

	"github.com/weir-limiter/weir/internal/jsonutil"
)

// maxLineBytes holds the last event of a response, which repeats all of its output and may include images.
// A longer line is passed on unread.
const maxLineBytes = 32 << 20

// streamMeter reads server-sent events as they pass. Both providers write an event's data as one line. Bytes are
// passed on as they arrive, or, if usage is hidden, as each line ends, before which no client can use them.
type streamMeter struct {
	io.Closer
	call   *Call
	source io.Reader
	err    error

	// line is the incomplete line, unless isLineTooLong.
	line          []byte
	isLineTooLong bool
	// output has the lines that the client has yet to get, if usage is hidden.
	output         bytes.Buffer
	dropsBlankLine bool

	reported tokenCounts
	// unreported is the output since the last report of usage, which came in unreportedEventCount events.
	unreported           textSize
	unreportedEventCount int64
}

func (m *streamMeter) Read(p []byte) (int, error) {
	for m.output.Len() == 0 && m.err == nil {
		var n int
		n, m.err = m.source.Read(p)
		for part := range bytes.Lines(p[:n]) {
			m.addLinePart(part)
		}
		if m.err != nil {
			m.endLine()
		}
		if !m.call.hidesUsage {
			return n, m.err
		}
	}
	if m.output.Len() > 0 {
		return m.output.Read(p)
	}
	return 0, m.err
}

func (m *streamMeter) addLinePart(part []byte) {
	m.line = append(m.line, part...)
	m.isLineTooLong = m.isLineTooLong || len(m.line) > maxLineBytes
	isEnd := part[len(part)-1] == '\n'
	if isEnd || m.isLineTooLong {
		m.endLine()
	}
	if isEnd {
		m.isLineTooLong = false
	}
}

func (m *streamMeter) endLine() {
	line := m.line
	m.line = m.line[:0]
	if m.dropsBlankLine && len(bytes.TrimSpace(line)) == 0 {
		line = nil
	}
	m.dropsBlankLine = false
	if data, isData := bytes.CutPrefix(line, []byte("data:")); isData && !m.isLineTooLong {
		e := m.readEvent(data)
		if m.call.hidesUsage {
			m.dropsBlankLine = e.Usage != nil && len(e.Choices) == 0
			line = hideUsage(line, bytes.TrimRight(data, "\r\n"), m.dropsBlankLine)
		}
	}
	if m.call.hidesUsage {
		m.output.Write(line)
	}
}

// hideUsage returns line, whose payload is data, as the upstream would have sent it without include_usage.
func hideUsage(line, data []byte, isUsageOnly bool) []byte {
	if isUsageOnly {
		return nil
	}
	edited := line
	_, _ = jsonutil.VisitMembers(data, func(member jsonutil.Member) { // [DONE] is not an object
		if member.Name == "usage" {
			edited = slices.Concat([]byte("data:"), member.RemoveFrom(data), line[len("data:")+len(data):])
		}
	})
	return edited
}

// event has the fields of every API's events that carry output or usage.
type event struct {
	Type    string         `json:"type"`
	Delta   jsontext.Value `json:"delta"`
	Choices []struct {
		Delta jsontext.Value `json:"delta"`
		Text  jsontext.Value `json:"text"`
	} `json:"choices"`
	Usage    *usage      `json:"usage"`
	Message  usageHolder `json:"message"`
	Response usageHolder `json:"response"`
}

type usageHolder struct {
	Usage *usage `json:"usage"`
}

// readEvent records an event's output and usage. It returns the zero event for data of another form.
func (m *streamMeter) readEvent(data []byte) (e event) {
	if json.Unmarshal(data, &e, jsonutil.Lenient) != nil {
		return event{}
	}
	before := m.unreported
	if e.Delta != nil && e.Type != "response.audio.delta" { // whose delta is base64
		m.unreported.addValue("delta", e.Delta)
	}
	for _, choice := range e.Choices {
		if choice.Delta != nil {
			m.unreported.addValue("delta", choice.Delta)
		} else {
			m.unreported.addValue("text", choice.Text)
		}
	}
	if m.unreported != before {
		m.unreportedEventCount++
	}
	if e.Message.Usage != nil {
		e.Message.Usage.OutputTokens = 0 // message_start has a placeholder, and the deltas follow
	}
	if reported := cmp.Or(e.Usage, e.Response.Usage, e.Message.Usage); reported != nil {
		m.recordUsage(reported.countTokens(m.call.api))
	}
	return e
}

// recordUsage takes cumulative counts. Anthropic's last report may omit those of the input.
func (m *streamMeter) recordUsage(counts tokenCounts) {
	if counts.output > m.reported.output {
		m.unreported = textSize{}
		m.unreportedEventCount = 0
	}
	if m.call.api == messagesAPI {
		counts.uncachedInput = cmp.Or(counts.uncachedInput, m.reported.uncachedInput)
		counts.cacheRead = cmp.Or(counts.cacheRead, m.reported.cacheRead)
		counts.cacheWrite = cmp.Or(counts.cacheWrite, m.reported.cacheWrite)
	}
	m.reported = counts
}

func (m *streamMeter) countTokens() (counts tokenCounts, isExact bool) {
	counts = m.reported
	isExact = counts != tokenCounts{} && m.unreportedEventCount == 0
	if counts == (tokenCounts{}) {
		counts.uncachedInput = m.call.estimate.uncachedInput
	}
	counts.output += max(m.unreported.estimateTokens(), m.unreportedEventCount) // an event has at least one token
	return counts, isExact
}
