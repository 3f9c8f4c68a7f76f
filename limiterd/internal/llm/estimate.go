package llm

import (
	"bytes"
	"encoding/json/jsontext"

	"github.com/weir-limiter/weir/internal/jsonutil"
)

const (
	// bytesPerToken is the providers' rule of thumb for English.
	bytesPerToken = 4
	// attachmentTokens is about what an image of one megapixel costs.
	attachmentTokens = 1000
	// minAttachmentBytes separates encoded data from a link or a word.
	minAttachmentBytes = 2048
)

// fieldKind says how the strings of a field count.
type fieldKind uint8

const (
	textField fieldKind = iota
	// A structuralField holds a string that a model neither reads nor writes as text.
	structuralField
	// An attachmentField may hold base64, whose length says little about its tokens.
	attachmentField
)

func classifyField(name string) fieldKind {
	switch name {
	case "type", "role", "id", "signature", "stop_reason":
		return structuralField
	case "data", "url", "image_url", "file_data", "encrypted_content":
		return attachmentField
	}
	return textField
}

// textSize measures the text in JSON values.
type textSize struct {
	byteCount int64
	// tokenCount is for what is not text: attachments, and arrays of token ids.
	tokenCount int64
}

func (s textSize) estimateTokens() int64 {
	return s.tokenCount + (s.byteCount+bytesPerToken-1)/bytesPerToken
}

// addValue adds the value of the field with that name.
func (s *textSize) addValue(name string, value jsontext.Value) {
	_ = s.readValue(name, jsonutil.NewDecoder(value)) // fails only if value is empty
}

// readValue is addValue for the next value of decoder, which it consumes.
func (s *textSize) readValue(name string, decoder *jsontext.Decoder) error {
	field := classifyField(name)
	outerDepth := decoder.StackDepth()
	for {
		container, length := decoder.StackIndex(decoder.StackDepth())
		if decoder.PeekKind() == '"' {
			quoted, err := decoder.ReadValue()
			if err != nil {
				return err
			}
			if text := quoted[1 : len(quoted)-1]; container == '{' && length%2 == 0 {
				field = classifyField(string(text))
			} else if field != structuralField || container == '[' {
				s.addString(field, text)
			}
		} else if token, err := decoder.ReadToken(); err != nil {
			return err
		} else if token.Kind() == '0' && container == '[' {
			s.tokenCount++
		}
		if decoder.StackDepth() == outerDepth {
			return nil
		}
	}
}

// addString takes text without its quotes, and with its escapes.
func (s *textSize) addString(field fieldKind, text []byte) {
	if field == attachmentField && len(text) >= minAttachmentBytes && !bytes.ContainsRune(text, ' ') {
		s.tokenCount += attachmentTokens
	} else {
		s.byteCount += countDecodedBytes(text)
	}
}

// countDecodedBytes counts an escape \uXXXX as three bytes, so that a client which escapes all but ASCII,
// as Python's does by default, gets about the same estimate as one that sends UTF-8.
func countDecodedBytes(text []byte) int64 {
	const savedPerEscape = len(`\uXXXX`) - 3
	return int64(max(0, len(text)-savedPerEscape*bytes.Count(text, []byte(`\u`))))
}
