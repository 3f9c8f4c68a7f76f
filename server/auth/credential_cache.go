package auth

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/weir-limiter/weir/store"
)

// cachedCredential is a credential that this server has accepted.
type cachedCredential struct {
	store.Credential
	// processLocal marks a credential that is not in the database.
	processLocal bool
	// ctx is canceled on eviction.
	ctx             context.Context
	cancel          context.CancelFunc
	connectionCount atomic.Int64
}

// credentialCache has two purposes: to close a credential's websockets when it becomes invalid, and to keep
// accepting it while the database is unavailable.
type credentialCache struct {
	ctx       context.Context
	cancelAll context.CancelFunc

	mu     sync.Mutex
	byHash map[string]*cachedCredential
}

func newCredentialCache() *credentialCache {
	cache := &credentialCache{byHash: map[string]*cachedCredential{}}
	cache.ctx, cache.cancelAll = context.WithCancel(context.Background())
	return cache
}

func (c *credentialCache) get(hash string) *cachedCredential {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byHash[hash]
}

func (c *credentialCache) snapshot() map[string]*cachedCredential {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.byHash)
}

// add returns the entry for credential. It evicts an existing entry that has another role or other namespaces.
func (c *credentialCache) add(credential store.Credential, processLocal bool) *cachedCredential {
	c.mu.Lock()
	defer c.mu.Unlock()
	if existing := c.byHash[credential.Hash]; existing != nil {
		if existing.HasSameGrant(credential) {
			return existing
		}
		existing.cancel()
	}
	entry := &cachedCredential{Credential: credential, processLocal: processLocal}
	entry.ctx, entry.cancel = context.WithCancel(c.ctx)
	c.byHash[credential.Hash] = entry
	return entry
}

func (c *credentialCache) evict(entry *cachedCredential) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry.cancel()
	if c.byHash[entry.Hash] == entry {
		delete(c.byHash, entry.Hash)
	}
}
