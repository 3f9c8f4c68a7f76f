package main

import (
	"errors"
	"net/netip"
	"net/url"
	"strings"

	"github.com/weir-limiter/weir/server/auth"
)

// oidcFlags configure single sign-on. They are embedded with the prefix "oidc-".
type oidcFlags struct {
	Issuer       string           `placeholder:"URL" help:"Enable single sign-on with this OpenID Connect provider."`
	ClientID     string           `name:"client-id" placeholder:"ID" help:"Weir's client id at the provider. Its redirect URL is the console's URL followed by /oidc/callback."`
	ClientSecret string           `placeholder:"SECRET" help:"The client's secret."`
	Role         []auth.GroupRole `sep:";" placeholder:"GROUP=ROLE[:NAMESPACE]" help:"Give a group's members a role. Repeat it, or separate values with semicolons. No matching group means no access."`
}

func (f oidcFlags) validate() error {
	if f.Issuer == "" {
		if f.ClientID != "" || f.ClientSecret != "" || len(f.Role) > 0 {
			return errors.New("--oidc-client-id, --oidc-client-secret and --oidc-role need --oidc-issuer")
		}
		return nil
	}
	if !isSecureURL(f.Issuer) {
		return errors.New("--oidc-issuer must be an https:// URL, or an http:// URL on loopback, without a user or password")
	}
	if f.ClientID == "" || len(f.Role) == 0 {
		return errors.New("--oidc-issuer needs --oidc-client-id and at least one --oidc-role")
	}
	return nil
}

// isSecureURL reports whether the signing keys and the client secret can be exchanged safely with rawURL.
func isSecureURL(rawURL string) bool {
	parsed, err := url.Parse(rawURL)
	if err != nil || parsed.Host == "" || parsed.User != nil {
		return false
	}
	address, _ := netip.ParseAddr(parsed.Hostname())
	isLoopback := address.IsLoopback() || parsed.Hostname() == "localhost"
	return parsed.Scheme == "https" || parsed.Scheme == "http" && isLoopback
}

func (f oidcFlags) applyTo(service *auth.Service) {
	if f.Issuer != "" {
		service.EnableOIDC(auth.OIDCConfig{Issuer: f.Issuer, ClientID: f.ClientID, ClientSecret: strings.TrimSpace(f.ClientSecret), Roles: f.Role})
	}
}
