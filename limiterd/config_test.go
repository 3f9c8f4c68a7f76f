package limiterd

import (
	"strings"
	"testing"

	"github.com/weir-limiter/weir/limiter/identity"
)

func TestStart_InvalidConfigNamesFlag(t *testing.T) {
	running := startWorker(t, twoPerKey, Config{Data: t.TempDir()})
	for expected, change := range map[string]func(*Config){
		"--standalone":    func(c *Config) { c.Standalone = false },
		"not both":        func(c *Config) { c.Redis = "redis://127.0.0.1:1" },
		"--rules FILE":    func(c *Config) { c.Rules = nil },
		"WEIR_SERVER":     func(c *Config) { c.Server = "http://127.0.0.1:1" },
		"--token":         func(c *Config) { c.Rules, c.Server = nil, "http://127.0.0.1:1" },
		"--secret":        func(c *Config) { c.Standalone, c.Redis = false, "redis://127.0.0.1:1" },
		"--no-check-auth": func(c *Config) { c.Listen = ":0" },
		"beyond loopback": func(c *Config) { c.RLSListen = "0.0.0.0:0" },
		"HOST:PORT":       func(c *Config) { c.Listen = "8081" },
		"--proxy-listen":  func(c *Config) { c.Upstream = "http://127.0.0.1:1" },
		"--upstream must": func(c *Config) { c.Upstream, c.ProxyListen = "localhost:3000", anyPort },
		"--tls-cert":      func(c *Config) { c.TLSCert, c.TLSKey = "missing.pem", "missing.pem" },
		"--response":      func(c *Config) { c.Response.Status = 200 },
		"--llm needs":     func(c *Config) { c.LLM = true },
		"json:FIELD":      func(c *Config) { c.Identity.User = identity.JSONField("email") },
		"--jwt-issuer":    func(c *Config) { c.JWT.URL = "http://127.0.0.1:1" },
		"not an https":    func(c *Config) { c.JWT.URL, c.JWT.Issuer = "keys.json", "issuer" },
		"--jwks-url":      func(c *Config) { c.Identity.Tenant = identity.Claim("org") },
		"rules.yaml:1":    func(c *Config) { c.Rules = []string{writeRulesFile(t, `rules: [{id: a}]`)} },
		"in use":          func(c *Config) { c.Listen = running.check.getAddress() },
		"another worker":  func(c *Config) { c.Data = running.config.Data },
	} {
		config := Config{Standalone: true, Listen: anyPort, Rules: []string{writeRulesFile(t, twoPerKey)}}
		change(&config)
		if _, err := Start(t.Context(), config); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("error = %v, expected an error about %q", err, expected)
		}
	}
}
