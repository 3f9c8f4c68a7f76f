package redisstore

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
)

// testCA issues certificates for servers and clients.
type testCA struct {
	t           *testing.T
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
	certFile    string
}

func newTestCA(t *testing.T) *testCA {
	ca := &testCA{t: t, certificate: &x509.Certificate{Subject: pkix.Name{CommonName: "test CA"}, IsCA: true, BasicConstraintsValid: true}}
	var err error
	ca.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testenv.RequireNoError(t, err)
	ca.certFile = ca.sign(ca.certificate, ca.key)
	return ca
}

func (ca *testCA) writePEM(blockType string, der []byte) (path string) {
	path = filepath.Join(ca.t.TempDir(), "file.pem")
	testenv.RequireNoError(ca.t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: der}), 0o600))
	return path
}

func (ca *testCA) sign(template *x509.Certificate, key *ecdsa.PrivateKey) (certFile string) {
	template.NotBefore = time.Now().Add(-time.Hour)
	template.NotAfter = time.Now().Add(time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, template, ca.certificate, key.Public(), ca.key)
	testenv.RequireNoError(ca.t, err)
	return ca.writePEM("CERTIFICATE", der)
}

// issue returns a certificate that is valid only for host, a name or an IP address.
func (ca *testCA) issue(host string) (certFile, keyFile string) {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "test"}}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testenv.RequireNoError(ca.t, err)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	testenv.RequireNoError(ca.t, err)
	return ca.sign(template, key), ca.writePEM("PRIVATE KEY", der)
}

// buildServerArgs returns the arguments of a redis-server that has a certificate for host and requires one of clients.
func (ca *testCA) buildServerArgs(host string) (args []string, tlsPort string) {
	certFile, keyFile := ca.issue(host)
	tlsPort = strconv.Itoa(testenv.ReservePort(ca.t))
	return []string{"--tls-port", tlsPort, "--tls-cert-file", certFile, "--tls-key-file", keyFile, "--tls-ca-cert-file", ca.certFile}, tlsPort
}

func (ca *testCA) buildClientOptions() string {
	certFile, keyFile := ca.issue("client")
	return "cert_file=" + certFile + "&key_file=" + keyFile
}

func TestTLS_SingleNode(t *testing.T) {
	t.Parallel()
	ca := newTestCA(t)
	args, port := ca.buildServerArgs("127.0.0.1")
	testenv.StartRedis(t, append(args, "--requirepass", "secret")...)
	url := "rediss://:secret@127.0.0.1:" + port + "?" + ca.buildClientOptions()
	expectSharedLimit(t, url+"&ca_file="+ca.certFile)
	expectDegradedCause(t, url, "unknown authority")
}

// In these tests the URL names localhost, and the other node is announced as 127.0.0.1.
func TestTLS_NodeCertificates(t *testing.T) {
	testenv.SkipIfShort(t)
	for topology, start := range map[string]func(*testing.T, *testCA, string) string{"cluster": startTLSCluster, "sentinel": startTLSSentinel} {
		for nodeHost, isValid := range map[string]bool{"127.0.0.1": true, "localhost": true, "other.invalid": false} {
			t.Run(topology+"/"+nodeHost, func(t *testing.T) {
				t.Parallel()
				ca := newTestCA(t)
				url := start(t, ca, nodeHost) + "ca_file=" + ca.certFile + "&" + ca.buildClientOptions()
				if isValid {
					expectSharedLimit(t, url)
				} else {
					expectDegradedCause(t, url, "failed to verify certificate")
				}
			})
		}
	}
}

// startTLSCluster starts a seed node, and a node with a certificate for nodeHost that serves every slot.
func startTLSCluster(t *testing.T, ca *testCA, nodeHost string) (urlPrefix string) {
	startNode := func(host string) (server *testenv.RedisServer, tlsPort, busPort string) {
		args, tlsPort := ca.buildServerArgs(host)
		busPort = strconv.Itoa(testenv.ReservePort(t))
		return testenv.StartRedis(t, append(args, "--tls-cluster", "yes", "--cluster-enabled", "yes", "--cluster-port", busPort)...), tlsPort, busPort
	}
	seed, seedPort, _ := startNode("localhost")
	node, nodePort, nodeBusPort := startNode(nodeHost)
	node.Do("CLUSTER", "ADDSLOTSRANGE", "0", "16383")
	seed.Do("CLUSTER", "MEET", "127.0.0.1", nodePort, nodeBusPort)
	seed.WaitForReply("cluster_state:ok", "CLUSTER", "INFO")
	node.WaitForReply("cluster_state:ok", "CLUSTER", "INFO")
	return "rediss+cluster://localhost:" + seedPort + "?"
}

// startTLSSentinel starts a sentinel, and a primary with a certificate for nodeHost.
func startTLSSentinel(t *testing.T, ca *testCA, nodeHost string) (urlPrefix string) {
	primaryArgs, primaryPort := ca.buildServerArgs(nodeHost)
	testenv.StartRedis(t, primaryArgs...)
	configFile := filepath.Join(t.TempDir(), "sentinel.conf")
	testenv.RequireNoError(t, os.WriteFile(configFile, fmt.Appendf(nil, "sentinel monitor weir 127.0.0.1 %s 1\n", primaryPort), 0o600))
	args, port := ca.buildServerArgs("localhost")
	testenv.Start(t, "redis-server", append([]string{configFile, "--sentinel", "--bind", "127.0.0.1", "--port", "0", "--tls-replication", "yes"}, args...)...)
	return "rediss+sentinel://localhost:" + port + "?master_name=weir&"
}
