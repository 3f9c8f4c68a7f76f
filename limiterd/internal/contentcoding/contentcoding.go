// Package contentcoding decodes compressed HTTP bodies.
package contentcoding

import (
	"cmp"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

// maxZstdWindow is the limit of RFC 9659 for HTTP.
const maxZstdWindow = 8 << 20

// ErrUnsupported is the error of [NewReader] for an unknown coding, or for several.
var ErrUnsupported = errors.New("unsupported Content-Encoding: use one of gzip, deflate, br and zstd, or none")

// None of these decoders starts a goroutine, so none needs closing.
var decoders = map[string]func(io.Reader) (io.Reader, error){
	"gzip":    func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) },
	"deflate": func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) },
	"br":      func(r io.Reader) (io.Reader, error) { return brotli.NewReader(r), nil },
	"zstd": func(r io.Reader) (io.Reader, error) {
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	},
}

// GetCoding returns the Content-Encoding of a message in lower case, or "" if it is not encoded.
func GetCoding(header http.Header) string {
	coding := strings.ToLower(strings.Join(header.Values("Content-Encoding"), ","))
	if coding == "identity" {
		return ""
	}
	return coding
}

// NewReader decodes source, whose coding is a result of [GetCoding]. It reads nothing before the first Read.
func NewReader(coding string, source io.Reader) (io.Reader, error) {
	if coding == "" {
		return source, nil
	}
	if decoders[coding] == nil {
		return nil, ErrUnsupported
	}
	return &lazyReader{open: decoders[coding], source: source}, nil
}

// lazyReader defers creating a decoder, which may wait for the header of its stream.
type lazyReader struct {
	open            func(io.Reader) (io.Reader, error)
	source, decoder io.Reader
	err             error
}

func (r *lazyReader) Read(p []byte) (int, error) {
	if r.decoder == nil && r.err == nil {
		r.decoder, r.err = r.open(r.source)
	}
	if r.err != nil {
		return 0, r.err
	}
	return r.decoder.Read(p)
}

// RestrictAccepted removes from a request's Accept-Encoding the codings that [NewReader] can't decode.
func RestrictAccepted(header http.Header) {
	var kept []string
	for entry := range strings.SplitSeq(strings.Join(header.Values("Accept-Encoding"), ","), ",") {
		coding, _, _ := strings.Cut(entry, ";")
		if decoders[strings.ToLower(strings.TrimSpace(coding))] != nil {
			kept = append(kept, strings.TrimSpace(entry))
		}
	}
	header.Set("Accept-Encoding", cmp.Or(strings.Join(kept, ", "), "identity"))
}
