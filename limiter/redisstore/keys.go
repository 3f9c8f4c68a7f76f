package redisstore

import (
	"encoding/base64"
	"encoding/binary"
	"strconv"
)

// keyPrefix carries the version of the key names and values.
const keyPrefix = "w1:"

// keyType is the letter after a key's hash tag. The letters are stored: never change one.
type keyType byte

const (
	counterKey        keyType = 'a'
	logKey            keyType = 'l'
	demandTableKey    keyType = 'b'
	settlementStatKey keyType = 's'
	releasedUsageKey  keyType = 'x'
	ticketKey         keyType = 't'
	idempotencyKey    keyType = 'r'
	membersKey        keyType = 'w'
	inboxKey          keyType = 'm'
	banKey            keyType = 'j'
	hintsKey          keyType = 'n'
)

// formatKey builds a key from hashes only, so a caller can neither choose a Cluster slot nor be identified in Redis.
func formatKey(hashTag uint16, kind keyType, id uint64) string {
	name := append(make([]byte, 0, 32), keyPrefix+"{"...)
	name = strconv.AppendUint(name, uint64(hashTag), 36)
	name = append(name, '}', byte(kind))
	var rawID [8]byte
	binary.BigEndian.PutUint64(rawID[:], id)
	return string(base64.RawURLEncoding.AppendEncode(name, rawID[:]))
}
