package contentcoding

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

// FuzzNewReader_DecodesOrFails encodes content, and then decodes the result both whole and truncated.
func FuzzNewReader_DecodesOrFails(f *testing.F) {
	f.Add([]byte(`{"model":"m","input":"aaaaaaaaaaaaaaaa"}`), uint(12))
	f.Add([]byte("\x1f\x8b\x08"), uint(0))
	encoders := map[string]func(io.Writer) io.WriteCloser{
		"gzip":    func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		"deflate": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
		"br":      func(w io.Writer) io.WriteCloser { return brotli.NewWriter(w) },
		"zstd": func(w io.Writer) io.WriteCloser {
			encoder, _ := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(zstd.MinWindowSize)) // the options are valid
			return encoder
		},
	}
	f.Fuzz(func(t *testing.T, content []byte, length uint) {
		for coding, newEncoder := range encoders {
			decode := func(encoded []byte) ([]byte, error) {
				decoder, err := NewReader(coding, bytes.NewReader(encoded))
				if err != nil {
					t.Fatal(err)
				}
				return io.ReadAll(io.LimitReader(decoder, int64(len(content))+1))
			}
			_, _ = decode(content) // arbitrary bytes may fail, but must not panic
			var encoded bytes.Buffer
			encoder := newEncoder(&encoded)
			_, _ = encoder.Write(content)
			_ = encoder.Close()
			if actual, err := decode(encoded.Bytes()); err != nil || !bytes.Equal(actual, content) {
				t.Errorf("%s: decoded = %q, %v, expected %q", coding, actual, err, content)
			}
			truncated := encoded.Bytes()[:length%uint(encoded.Len()+1)]
			if actual, _ := decode(truncated); !bytes.HasPrefix(content, actual) {
				t.Errorf("%s: the first %d bytes decode to %q, expected a prefix of %q", coding, len(truncated), actual, content)
			}
		}
	})
}

func FuzzRestrictAccepted_LeavesOnlySupportedCodings(f *testing.F) {
	f.Add("GZIP;q=0.5, compress, *, br")
	f.Add("")
	f.Fuzz(func(t *testing.T, accepted string) {
		header := http.Header{"Accept-Encoding": {accepted}}
		RestrictAccepted(header)
		for entry := range strings.SplitSeq(header.Get("Accept-Encoding"), ",") {
			name, _, _ := strings.Cut(entry, ";")
			if _, err := NewReader(GetCoding(http.Header{"Content-Encoding": {strings.TrimSpace(name)}}), nil); err != nil {
				t.Errorf("%q leaves %q, expected only codings that NewReader decodes", accepted, entry)
			}
		}
	})
}
