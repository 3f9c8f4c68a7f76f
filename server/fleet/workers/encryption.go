package workers

import (
	"crypto/rand"
	"encoding/json"

	"golang.org/x/crypto/nacl/box"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/server/fleet/eventlog"
)

// keyBytes is the size of a Curve25519 key.
const keyBytes = 32

// keyPair lets a command that holds a credential pass through the log. The private key exists only in its
// server's memory, so neither the database nor a backup reveals the credential.
type keyPair struct{ public, private *[keyBytes]byte }

func newKeyPair() keyPair {
	public, private, _ := box.GenerateKey(rand.Reader) // rand.Reader never fails
	return keyPair{public, private}
}

// encryptCommand returns one ciphertext for each server in lists that has workers and a valid key.
func encryptCommand(command *protocol.Command, lists map[string]*eventlog.WorkerList) (ciphertexts [][]byte) {
	plaintext, _ := json.Marshal(command) // strings and integers always encode
	for _, list := range lists {
		if len(list.Workers) == 0 || len(list.PublicKey) != keyBytes {
			continue
		}
		if ciphertext, err := box.SealAnonymous(nil, plaintext, (*[keyBytes]byte)(list.PublicKey), rand.Reader); err == nil {
			ciphertexts = append(ciphertexts, ciphertext)
		}
	}
	return ciphertexts
}

// decryptCommands returns the commands that were encrypted with k's public key.
func (k keyPair) decryptCommands(ciphertexts [][]byte) (commands []*protocol.Command) {
	for _, ciphertext := range ciphertexts {
		var command protocol.Command
		plaintext, isRecipient := box.OpenAnonymous(nil, ciphertext, k.public, k.private)
		if isRecipient && json.Unmarshal(plaintext, &command) == nil {
			commands = append(commands, &command)
		}
	}
	return commands
}
