package deploy

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
)

const adminToken = "the-test-token"

// apiServer is kube-apiserver with etcd, on loopback. It has no controllers or nodes, so no pod is ever created.
type apiServer struct {
	url            string
	kubeconfigPath string
	client         *http.Client
}

func writeFile(t *testing.T, name, content string) (path string) {
	path = filepath.Join(t.TempDir(), name)
	testenv.RequireNoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func startAPIServer(t *testing.T) apiServer {
	testenv.SkipIfShort(t)
	etcdURL := "http://" + testenv.ReserveAddr(t)
	testenv.Start(t, "etcd", "--data-dir", filepath.Join(t.TempDir(), "etcd"), "--listen-client-urls", etcdURL,
		"--advertise-client-urls", etcdURL, "--listen-peer-urls", "http://"+testenv.ReserveAddr(t))

	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testenv.RequireNoError(t, err)
	encodedKey, err := x509.MarshalECPrivateKey(key)
	testenv.RequireNoError(t, err)
	keyPath := writeFile(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: encodedKey})))
	port := strconv.Itoa(testenv.ReservePort(t))
	process := testenv.Start(t, "kube-apiserver", "--etcd-servers", etcdURL, "--cert-dir", t.TempDir(),
		"--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--secure-port", port, "--endpoint-reconciler-type", "none",
		"--service-cluster-ip-range", "10.96.0.0/24", "--service-account-issuer", "weir-test",
		"--service-account-key-file", keyPath, "--service-account-signing-key-file", keyPath,
		"--token-auth-file", writeFile(t, "tokens.csv", adminToken+",admin,admin,system:masters"))

	server := apiServer{url: "https://127.0.0.1:" + port}
	server.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}} //nolint:gosec // self-signed, on loopback
	server.kubeconfigPath = writeFile(t, "kubeconfig", fmt.Sprintf(`{
		"apiVersion": "v1", "kind": "Config", "current-context": "test",
		"clusters": [{"name": "test", "cluster": {"server": %q, "insecure-skip-tls-verify": true}}],
		"users": [{"name": "test", "user": {"token": %q}}],
		"contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}`, server.url, adminToken))
	// Two waits, because the startup can exceed one timeout on a loaded machine.
	for _, path := range []string{"/livez/ping", "/readyz"} {
		testenv.WaitUntil(t, "the API server serves "+path, func() bool {
			if process.Exited() {
				t.Fatal("kube-apiserver exited during startup")
			}
			_, err := server.callAPI(http.MethodGet, path, "")
			return err == nil
		})
	}
	return server
}

// callAPI sends a YAML body. A status of 300 or more is an error, and so is a warning.
func (s apiServer) callAPI(method, path, body string) (reply string, err error) {
	request, err := http.NewRequest(method, s.url+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+adminToken)
	request.Header.Set("Content-Type", "application/yaml")
	response, err := s.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if warnings := response.Header.Values("Warning"); response.StatusCode >= http.StatusMultipleChoices || warnings != nil {
		return "", fmt.Errorf("%s %s: %s, warnings %q: %.500s", method, path, response.Status, warnings, content)
	}
	return string(content), err
}
