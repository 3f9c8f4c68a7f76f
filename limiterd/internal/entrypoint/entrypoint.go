// Package entrypoint has what the servers of a worker share: connection limits, token comparison and log throttling.
package entrypoint

import (
	"crypto/subtle"
	"time"
)

const (
	// MaxHeaderBytes is twice what nginx forwards by default. A gateway may fail open when its check
	// is rejected as malformed, so every request that it accepts must fit.
	MaxHeaderBytes = 64 << 10
	// ReadTimeout bounds the time to receive a check, or the headers of a proxied request.
	// It allows three TCP retransmissions at the initial timeout (1 + 2 + 4 s).
	ReadTimeout = 10 * time.Second
	// IdleTimeout exceeds the keep-alive timeouts of nginx (60 s), Go (90 s) and Caddy (2 min), so that
	// the client closes first and never sends a request on a connection that is being closed.
	IdleTimeout = 5 * time.Minute
	// LatencySampleInterval is the number of checks per latency measurement. The two clock reads
	// cost as much as a decision, so 1 in 16 adds about 6%.
	LatencySampleInterval = 16
)

// TokensEqual compares two tokens in time that does not depend on their contents.
func TokensEqual(actual, expected string) bool {
	return subtle.ConstantTimeCompare([]byte(actual), []byte(expected)) == 1
}
