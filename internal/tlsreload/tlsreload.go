// Package tlsreload serves a TLS certificate that can be renewed on disk without a restart.
package tlsreload

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/weir-limiter/weir/internal/fileutil"
)

// NewConfig returns a configuration that reloads certFile and keyFile at the first handshake after they change.
// While they do not form a valid pair, it serves the last valid one. It returns nil if both paths are empty.
func NewConfig(certFile, keyFile string, log *slog.Logger) (*tls.Config, error) {
	if (certFile == "") != (keyFile == "") {
		return nil, errors.New("--tls-cert and --tls-key must be set together")
	}
	if certFile == "" {
		return nil, nil
	}
	var mu sync.Mutex
	lastFingerprint := fileutil.Fingerprint(certFile, keyFile)
	current, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if fingerprint := fileutil.Fingerprint(certFile, keyFile); fingerprint != lastFingerprint {
			lastFingerprint = fingerprint
			if pair, err := tls.LoadX509KeyPair(certFile, keyFile); err != nil {
				log.Error("reloading --tls-cert and --tls-key failed; serving the previous certificate", "error", err)
			} else {
				current = pair
			}
		}
		return new(current), nil
	}}, nil
}
