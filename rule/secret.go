package rule

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"log/slog"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/dchest/siphash"
)

// Secret is the key of a fleet's fingerprints, counter ids and tickets. Changing it resets every counter.
type Secret [32]byte

// secretPrefix is the version of the text form and of everything derived from the secret.
const secretPrefix = "v1:"

// NewSecret returns a random secret.
func NewSecret() Secret {
	var s Secret
	rand.Read(s[:])
	return s
}

// SecretFrom derives a secret from a long random phrase, for fleets that have no control plane.
func SecretFrom(phrase string) Secret { return sha256.Sum256([]byte(phrase)) }

// MarshalText writes the secret with its version.
func (s Secret) MarshalText() ([]byte, error) {
	return hex.AppendEncode([]byte(secretPrefix), s[:]), nil
}

// UnmarshalText reads what MarshalText wrote.
func (s *Secret) UnmarshalText(text []byte) error {
	digits, versioned := strings.CutPrefix(string(text), secretPrefix)
	raw, err := hex.DecodeString(digits)
	if !versioned || err != nil || len(raw) != len(s) {
		return errors.New("a fleet secret is " + secretPrefix + " and 64 hex digits")
	}
	copy(s[:], raw)
	return nil
}

// LogValue keeps the secret out of logs.
func (Secret) LogValue() slog.Value { return slog.StringValue("(secret)") }

// Derive returns an independent secret for one purpose.
func (s *Secret) Derive(purpose string) Secret {
	mac := hmac.New(sha256.New, s[:])
	mac.Write([]byte(purpose))
	return Secret(mac.Sum(nil))
}

// Digest is a keyed 128-bit hash of one value. Without the secret it can't be reversed or made to collide.
type Digest struct{ Hi, Lo uint64 }

// Digest hashes value without allocating.
func (s *Secret) Digest(value string) Digest {
	return s.DigestBytes(unsafe.Slice(unsafe.StringData(value), len(value)))
}

// DigestBytes is Digest for a byte slice.
func (s *Secret) DigestBytes(value []byte) Digest {
	hi, lo := siphash.Hash128(binary.LittleEndian.Uint64(s[:8]), binary.LittleEndian.Uint64(s[8:16]), value)
	return Digest{hi, lo}
}

func (d Digest) appendBinary(out []byte) []byte {
	out = binary.BigEndian.AppendUint64(out, d.Hi)
	return binary.BigEndian.AppendUint64(out, d.Lo)
}

// FingerprintPrefix starts the stored form of a key.
const FingerprintPrefix = "fp:"

// Fingerprint returns the form in which a credential may be stored and displayed.
func (s *Secret) Fingerprint(key string) string { return s.Digest(key).Fingerprint() }

// Fingerprint formats d as "fp:" and 32 hex digits.
func (d Digest) Fingerprint() string { return string(d.AppendFingerprint(make([]byte, 0, 64))) }

// AppendFingerprint appends what Fingerprint returns.
func (d Digest) AppendFingerprint(out []byte) []byte {
	return hex.AppendEncode(append(out, FingerprintPrefix...), d.appendBinary(make([]byte, 0, 16)))
}

// ParseFingerprint reads what [Digest.Fingerprint] wrote, and reports whether text is one.
func ParseFingerprint(text string) (Digest, bool) {
	digits, prefixed := strings.CutPrefix(text, FingerprintPrefix)
	if !prefixed {
		return Digest{}, false
	}
	raw, err := hex.DecodeString(digits)
	if err != nil || len(raw) != 16 {
		return Digest{}, false
	}
	return Digest{binary.BigEndian.Uint64(raw[:8]), binary.BigEndian.Uint64(raw[8:])}, true
}

// MaskKey returns enough of a key for its owner to recognize it: at most a quarter, and at most 8 characters.
func MaskKey(key string) string {
	visibleCount := min(utf8.RuneCountInString(key)/4, 8)
	runes := []rune(key)
	return string(runes[:visibleCount-visibleCount/2]) + "…" + string(runes[len(runes)-visibleCount/2:])
}
