package llm

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

const estimatedInput = 77

func readStream(t *testing.T, api API, hidesUsage bool, source io.Reader) (output string, counts tokenCounts) {
	meter := &streamMeter{call: &Call{api: api, hidesUsage: hidesUsage, estimate: tokenCounts{uncachedInput: estimatedInput, output: 999}}, source: source}
	content, err := io.ReadAll(meter)
	if err != nil {
		t.Fatal(err)
	}
	counts, _ = meter.countTokens()
	return string(content), counts
}

func formatEvents(payloads ...string) string {
	return "data: " + strings.Join(payloads, "\n\ndata: ") + "\n\n"
}

func TestStreamMeter_CountsTokens(t *testing.T) {
	const (
		messageStart = `{"type":"message_start","message":{"usage":{"input_tokens":10,"cache_read_input_tokens":20,"cache_creation_input_tokens":30,"output_tokens":1}}}`
		thinking     = `{"type":"content_block_delta","delta":{"type":"thinking_delta","thinking":"sixteen bytes .."}}`
		chatWord     = `{"choices":[{"delta":{"content":"a"}}],"usage":null}`
	)
	for name, c := range map[string]struct {
		api      API
		events   []string
		expected tokenCounts
	}{
		"chat":                {chatAPI, []string{chatWord, `{"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":40,"prompt_tokens_details":{"cached_tokens":4,"cache_write_tokens":2}}}`, "[DONE]"}, tokenCounts{3, 4, 2, 40}},
		"chat, cut off":       {chatAPI, []string{`{"choices":[{"delta":{"role":"assistant"}}]}`, chatWord, chatWord, chatWord}, tokenCounts{estimatedInput, 0, 0, 3}},
		"tool call, cut off":  {chatAPI, []string{`{"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":"12345678"}}]}}]}`}, tokenCounts{estimatedInput, 0, 0, 2}},
		"legacy, cut off":     {chatAPI, []string{`{"choices":[{"text":"12345678"}]}`}, tokenCounts{estimatedInput, 0, 0, 2}},
		"incomplete response": {responsesAPI, []string{`{"delta":"a"}`, `{"type":"response.incomplete","response":{"usage":{"input_tokens":5,"output_tokens":6}}}`}, tokenCounts{5, 0, 0, 6}},
		"response, error":     {responsesAPI, []string{`{"delta":"12345678"}`, `{"type":"error","message":"failed"}`}, tokenCounts{estimatedInput, 0, 0, 2}},
		"message":             {messagesAPI, []string{messageStart, thinking, `{"delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":null,"output_tokens":50}}`}, tokenCounts{10, 20, 30, 50}},
		"message, cut off":    {messagesAPI, []string{messageStart, thinking, thinking}, tokenCounts{10, 20, 30, 8}},
		"message, compacted":  {messagesAPI, []string{messageStart, `{"usage":{"input_tokens":15,"output_tokens":2,"iterations":[{"type":"compaction","input_tokens":100,"output_tokens":7},{"type":"message","input_tokens":15}]}}`}, tokenCounts{115, 20, 30, 9}},
	} {
		stream := formatEvents(c.events...)
		if output, actual := readStream(t, c.api, false, iotest.OneByteReader(strings.NewReader(stream))); actual != c.expected || output != stream {
			t.Errorf("%s: counts = %+v and output = %q, expected %+v and the input", name, actual, output, c.expected)
		}
	}
}

func TestStreamMeter_HidesUsage(t *testing.T) {
	stream := ": keep-alive\n\n" + formatEvents(`{"choices":[]}`, `{"usage":null,"choices":[{"delta":{"content":"\"usage\":null"}}]}`,
		`{"choices":[{"delta":{}}],"usage":{"completion_tokens":1}}`, `{"choices":[],"usage":{"prompt_tokens":2,"completion_tokens":3}}`, "[DONE]")
	expected := ": keep-alive\n\n" + formatEvents(`{"choices":[]}`, `{"choices":[{"delta":{"content":"\"usage\":null"}}]}`, `{"choices":[{"delta":{}}]}`, "[DONE]")
	for _, newline := range []string{"\n", "\r\n"} {
		actual, counts := readStream(t, chatAPI, true, strings.NewReader(strings.ReplaceAll(stream, "\n", newline)))
		if expected := strings.ReplaceAll(expected, "\n", newline); actual != expected || counts != (tokenCounts{uncachedInput: 2, output: 3}) {
			t.Errorf("output = %q and counts = %+v, expected %q, 2 and 3", actual, counts, expected)
		}
	}
}

func FuzzStreamMeter_IgnoresChunkBoundaries(f *testing.F) {
	f.Add(formatEvents(`{"choices":[{"delta":{"content":"a"}}],"usage":null}`, `{"usage":{"prompt_tokens":1}}`)+"data: {", true)
	f.Fuzz(func(t *testing.T, stream string, hidesUsage bool) {
		expected, expectedCounts := readStream(t, chatAPI, hidesUsage, strings.NewReader(stream))
		actual, counts := readStream(t, chatAPI, hidesUsage, iotest.OneByteReader(strings.NewReader(stream)))
		if actual != expected || counts != expectedCounts || !hidesUsage && actual != stream {
			t.Errorf("byte by byte = %q, %+v, expected %q, %+v", actual, counts, expected, expectedCounts)
		}
	})
}
