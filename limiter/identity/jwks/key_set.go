package jwks

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"

	"github.com/go-jose/go-jose/v4"
)

// maxKeyAttempts bounds the work for a token without a key id. A provider has two or three keys during a rotation.
const maxKeyAttempts = 8

var errNoMatchingKey = errors.New("no key of the key set verifies the signature")

// keySet is one version of the provider's keys. It owns the tokens that they verified,
// so that those of a withdrawn key are dropped with it.
type keySet struct {
	document []byte
	keys     []jose.JSONWebKey
	tokens   tokenCache
}

// parseKeySet skips the keys that it can't use, as RFC 7517 section 5 requires.
func parseKeySet(document []byte) (*keySet, error) {
	var parsed struct {
		Keys []jsontext.Value `json:"keys"`
	}
	if err := json.Unmarshal(document, &parsed); err != nil {
		return nil, err
	}
	set := &keySet{document: document}
	for _, encoded := range parsed.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(encoded) == nil && key.IsPublic() && key.Use != "enc" {
			set.keys = append(set.keys, key)
		}
	}
	if len(set.keys) == 0 {
		return nil, errors.New(`the document has no public signing key in "keys": expected the provider's jwks_uri`)
	}
	return set, nil
}

func (s *keySet) verifySignature(signed *jose.JSONWebSignature) error {
	header := signed.Signatures[0].Header
	attemptCount := 0
	for _, key := range s.keys {
		hasOtherID := header.KeyID != "" && key.KeyID != "" && header.KeyID != key.KeyID
		hasOtherAlgorithm := key.Algorithm != "" && key.Algorithm != header.Algorithm
		if hasOtherID || hasOtherAlgorithm || attemptCount == maxKeyAttempts {
			continue
		}
		attemptCount++
		if _, err := signed.Verify(key.Key); err == nil {
			return nil
		}
	}
	return errNoMatchingKey
}
