package redisstore

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"time"
)

// tlsOptions holds the URL options ca_file, cert_file and key_file, which go-redis lacks.
type tlsOptions struct {
	rootCAs           *x509.CertPool
	certFile, keyFile string
}

// extractTLSOptions removes the options from query, and validates their files.
func extractTLSOptions(query url.Values, isTLS bool) (tlsOptions, error) {
	caFile := query.Get("ca_file")
	options := tlsOptions{certFile: query.Get("cert_file"), keyFile: query.Get("key_file")}
	query.Del("ca_file")
	query.Del("cert_file")
	query.Del("key_file")
	switch {
	case !isTLS && caFile+options.certFile+options.keyFile != "":
		return options, errors.New("ca_file, cert_file and key_file require TLS: start the URL with rediss")
	case (options.certFile == "") != (options.keyFile == ""):
		return options, errors.New("cert_file and key_file must both be set")
	case options.certFile != "":
		if _, err := options.loadClientCertificate(nil); err != nil {
			return options, err
		}
	}
	if caFile == "" {
		return options, nil
	}
	pem, err := os.ReadFile(caFile)
	if err != nil {
		return options, fmt.Errorf("ca_file: %w", err)
	}
	options.rootCAs = x509.NewCertPool()
	if !options.rootCAs.AppendCertsFromPEM(pem) {
		return options, fmt.Errorf("ca_file: %s contains no PEM certificate", caFile)
	}
	return options, nil
}

// loadClientCertificate reads the files for each connection, so that a renewed certificate is used.
func (o tlsOptions) loadClientCertificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(o.certFile, o.keyFile)
	if err != nil {
		return nil, fmt.Errorf("cert_file and key_file: %w", err)
	}
	return &pair, nil
}

// applyTo adds the options to the config that go-redis parsed from the URL, which is nil without TLS.
func (o tlsOptions) applyTo(config *tls.Config) {
	if config == nil {
		return
	}
	config.RootCAs = o.rootCAs
	if o.certFile != "" {
		config.GetClientCertificate = o.loadClientCertificate
	}
}

// newNodeDialer returns a dialer for the nodes of a Cluster or of Sentinel, or nil if config is nil. It accepts a
// certificate for the URL's host, which managed services present on every node, or for the host that is dialed.
func newNodeDialer(config *tls.Config, timeout time.Duration) func(ctx context.Context, network, address string) (net.Conn, error) {
	if config == nil {
		return nil
	}
	// With no ServerName, tls.Dialer verifies the host of the address.
	perNodeConfig := config.Clone()
	perNodeConfig.ServerName = ""
	netDialer := &net.Dialer{Timeout: timeout}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&tls.Dialer{NetDialer: netDialer, Config: config}).DialContext(ctx, network, address)
		if _, isOtherHost := errors.AsType[x509.HostnameError](err); isOtherHost {
			return (&tls.Dialer{NetDialer: netDialer, Config: perNodeConfig}).DialContext(ctx, network, address)
		}
		return conn, err
	}
}
