package llm

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestScanUsage_StopsAtLongToken(t *testing.T) {
	const maxTokenBytes = 100
	for data, expected := range map[string]bool{
		"[" + strings.Repeat(`"short",`, 10*maxTokenBytes) + "1]": true,
		`"` + strings.Repeat("x", 2*maxTokenBytes) + `"`:          false,
	} {
		document := strings.NewReader(`{"data":` + data + `,"usage":{}}`)
		if actual := scanUsage(newBoundedDecoder(iotest.OneByteReader(document), maxTokenBytes)) != nil; actual != expected {
			t.Errorf("usage after %.20s is found = %t, expected %t", data, actual, expected)
		}
	}
}

func FuzzDocumentMeter_PassesSameBytes(f *testing.F) {
	f.Add(`{"data":[{"usage":1}],"usage":{"prompt_tokens":5,"prompt_tokens_details":{"cached_tokens":9}}}`, false)
	f.Add(`{"usage":{"input_tokens":4294967295,"iterations":[{"type":"compaction","output_tokens":7}]}`, true)
	f.Fuzz(func(t *testing.T, document string, isMessage bool) {
		call := &Call{api: chatAPI, estimate: tokenCounts{uncachedInput: estimatedInput}}
		if isMessage {
			call.api = messagesAPI
		}
		meter := newDocumentMeter(call, io.NopCloser(iotest.HalfReader(strings.NewReader(document))), "")
		output, err := io.ReadAll(meter)
		counts, _ := meter.countTokens()
		if string(output) != document || err != nil {
			t.Errorf("output = %q, %v, expected %q", output, err, document)
		}
		if err := counts.listUnits().Validate(); err != nil {
			t.Errorf("counts = %+v: %v, expected valid units", counts, err)
		}
	})
}
