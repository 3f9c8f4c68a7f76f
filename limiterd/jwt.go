package limiterd

import (
	"path/filepath"

	"github.com/weir-limiter/weir/limiter/identity/jwks"
)

// createJWTVerifier creates the one verifier that forward-auth and the proxy share, if any setting needs it.
func (w *Worker) createJWTVerifier() error {
	config := w.config.JWT
	if config.URL == "" && config.Issuer == "" && len(config.Audiences) == 0 && !w.config.Identity.ReadsClaims() {
		return nil
	}
	config.Logger = w.log
	if w.config.Data != "" {
		config.CacheFile = filepath.Join(w.config.Data, "jwks.json")
	}
	verifier, err := jwks.New(config)
	if err != nil {
		return err
	}
	w.config.Identity.JWT = verifier
	return nil
}
