package bans

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"

	"github.com/weir-limiter/weir/rule"
)

// SubjectCipher encrypts the names of banned subjects, so that no caller can be identified in Redis.
type SubjectCipher struct{ aead cipher.AEAD }

// NewSubjectCipher derives its key from the fleet's secret.
func NewSubjectCipher(secret *rule.Secret) SubjectCipher {
	derived := secret.Derive("ban")
	key := derived.Digest("subject")
	// Neither call fails for a key of 16 bytes.
	block, _ := aes.NewCipher(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, key.Hi), key.Lo))
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return SubjectCipher{aead}
}

// Encrypt returns the value of [Record.EncryptedSubject].
func (c SubjectCipher) Encrypt(subject string) []byte {
	return c.aead.Seal(nil, nil, []byte(subject), nil)
}

// Decrypt returns "" if encrypted was written under another secret.
func (c SubjectCipher) Decrypt(encrypted []byte) string {
	subject, _ := c.aead.Open(nil, nil, encrypted, nil)
	return string(subject)
}
