package jwks

import (
	"crypto/sha256"
	"sync"
	"time"

	"github.com/weir-limiter/weir/limiter/identity"
)

const (
	// maxGenerationBytes holds about 40,000 tokens of ten claims. The cache has two generations.
	maxGenerationBytes = 32 << 20
	// entryOverhead and claimOverhead are the bytes of an entry and of a claim, apart from their text.
	entryOverhead = 160
	claimOverhead = 40
)

type tokenDigest = [sha256.Size]byte

type cacheEntry struct {
	token     *identity.Token
	expiresAt time.Time
}

func (e cacheEntry) estimateBytes() int {
	size := entryOverhead + len(e.token.Key)
	for _, claim := range e.token.Claims {
		size += claimOverhead + len(claim.Name) + len(claim.Value)
	}
	return size
}

// tokenCache has only valid tokens, so invalid ones can't evict them. When the current generation is full,
// it replaces the previous one. The zero value is ready.
type tokenCache struct {
	mu                sync.RWMutex
	current, previous map[tokenDigest]cacheEntry
	currentBytes      int
}

func (c *tokenCache) get(digest tokenDigest) (cacheEntry, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	entry, exists := c.current[digest]
	if !exists {
		entry, exists = c.previous[digest]
	}
	return entry, exists
}

func (c *tokenCache) add(digest tokenDigest, entry cacheEntry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current == nil || c.currentBytes >= maxGenerationBytes {
		c.previous = c.current
		c.current = map[tokenDigest]cacheEntry{}
		c.currentBytes = 0
	}
	c.current[digest] = entry
	c.currentBytes += entry.estimateBytes()
}
