package jwks

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/weir-limiter/weir/internal/fileutil"
)

const (
	// refreshInterval is how long a withdrawn key stays valid.
	refreshInterval = 5 * time.Minute
	// minFetchInterval bounds the fetches that invalid tokens cause, and the delay until a new key is known.
	minFetchInterval = 5 * time.Second
	// fetchTimeout is below minFetchInterval, so that fetches don't overlap.
	fetchTimeout = 4 * time.Second
	// maxFetchWait is how long after a fetch's start a request waits for it: a TLS handshake across an ocean.
	maxFetchWait = time.Second
	// maxDocumentBytes holds hundreds of keys with their certificates.
	maxDocumentBytes = 1 << 20
)

// fetch is one download of the key set.
type fetch struct {
	startedAt time.Time
	done      chan struct{}
}

func (f *fetch) wait() {
	select {
	case <-f.done:
	case <-time.After(time.Until(f.startedAt.Add(maxFetchWait))):
	}
}

// startFetch returns the last fetch instead if that started within minFetchInterval.
func (v *Verifier) startFetch(now time.Time) *fetch {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.lastFetch != nil && now.Sub(v.lastFetch.startedAt) < minFetchInterval {
		return v.lastFetch
	}
	started := &fetch{startedAt: now, done: make(chan struct{})}
	v.lastFetch = started
	v.refreshAt.Store(now.Add(minFetchInterval).UnixNano()) // the retry, unless this fetch succeeds
	go func() {
		defer close(started.done)
		if err := v.refreshKeys(); err != nil {
			v.config.Logger.Warn("could not fetch --jwks-url; the last keys stay in use", "error", err, "key_count", len(v.keys.Load().keys))
			return
		}
		v.refreshAt.Store(now.Add(refreshInterval).UnixNano())
	}()
	return started
}

func (v *Verifier) refreshKeys() error {
	document, err := v.downloadDocument()
	if err != nil {
		return err
	}
	keys, err := parseKeySet(document)
	if err != nil || bytes.Equal(document, v.keys.Load().document) {
		return err
	}
	if err := v.saveKeys(keys); err != nil {
		v.config.Logger.Warn("could not save the JWT key set", "error", err)
	}
	v.keys.Store(keys)
	return nil
}

func (v *Verifier) downloadDocument() ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, v.config.URL, nil)
	if err != nil {
		return nil, err
	}
	request.Close = true // the next fetch is minutes away
	response, err := v.config.Client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the response has status %d, expected 200", response.StatusCode)
	}
	return io.ReadAll(http.MaxBytesReader(nil, response.Body, maxDocumentBytes))
}

// savedKeys is the format of [Config.CacheFile].
type savedKeys struct {
	URL      string         `json:"url"`
	Document jsontext.Value `json:"document"`
}

func (v *Verifier) saveKeys(keys *keySet) error {
	if v.config.CacheFile == "" {
		return nil
	}
	content, err := json.Marshal(savedKeys{URL: v.config.URL, Document: keys.document})
	if err != nil {
		return err
	}
	return fileutil.WriteBytesAtomic(v.config.CacheFile, content)
}

// loadSavedKeys returns an empty set unless the file is readable and has the keys of this URL.
func (v *Verifier) loadSavedKeys() *keySet {
	var saved savedKeys
	content, err := os.ReadFile(v.config.CacheFile)
	if err != nil || json.Unmarshal(content, &saved) != nil || saved.URL != v.config.URL {
		return new(keySet)
	}
	keys, err := parseKeySet(saved.Document)
	if err != nil {
		return new(keySet)
	}
	return keys
}
