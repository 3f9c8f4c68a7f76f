package limiterd

import (
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter/httplimit"
	"github.com/weir-limiter/weir/limiter/identity"
	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

const (
	gatewayToken = "gateway-token"
	// balancerAddress is the loopback address from which a test connects to act as a load balancer.
	balancerAddress = "127.0.0.2"
)

// frontend is one way of putting a worker's rules in front of an HTTP service.
type frontend struct {
	name string
	// runGateway starts a real gateway with its files from deploy/, copied to directory.
	// It is nil for the proxy and the middleware.
	runGateway func(t *testing.T, directory string)
}

var (
	gateways = []frontend{
		{"nginx", func(t *testing.T, directory string) { startNginx(t, directory, "include weir.conf;") }},
		{"caddy", func(t *testing.T, directory string) {
			config := writeFile(t, filepath.Join(directory, "Caddyfile.test"), "{\nadmin off\nauto_https off\n}\nimport Caddyfile\n")
			env := []string{"WEIR_CHECK_TOKEN=" + gatewayToken, "HOME=" + directory, "XDG_CONFIG_HOME=" + directory, "XDG_DATA_HOME=" + directory}
			testenv.StartEnv(t, env, "caddy", "run", "--adapter", "caddyfile", "--config", config)
		}},
		{"traefik", func(t *testing.T, directory string) {
			testenv.StartEnv(t, []string{"WEIR_CHECK_TOKEN=" + gatewayToken}, "traefik", "--configFile", filepath.Join(directory, "traefik.yaml"))
		}},
		{"haproxy", func(t *testing.T, directory string) {
			testenv.StartEnv(t, []string{"WEIR_CHECK_TOKEN=" + gatewayToken}, "haproxy", "-db", "-f", filepath.Join(directory, "haproxy.cfg"))
		}},
	}
	frontends = append([]frontend{{name: "proxy"}, {name: "middleware"}}, gateways...)
)

func startNginx(t *testing.T, directory, httpBlock string) {
	config := "daemon off; master_process off; pid nginx.pid; error_log stderr; events {} http { access_log off; " + httpBlock
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		config += kind + "_temp_path temp;"
	}
	testenv.Start(t, "nginx", "-p", directory, "-e", "stderr", "-c", writeFile(t, filepath.Join(directory, "nginx.conf"), config+"}"))
}

// deployment is a running frontend.
type deployment struct {
	url    string
	worker testWorker
}

// start puts the frontend, with the rules and options, in front of the app at appAddress.
// The peer balancerAddress is trusted, and no other.
func (f frontend) start(t *testing.T, rules string, options Options, appAddress string) deployment {
	t.Helper()
	balancer := identity.Network(netip.MustParsePrefix(balancerAddress + "/32"))
	options.Identity.TrustedProxies = append(slices.Clip(options.Identity.TrustedProxies), balancer)
	options.CheckToken = gatewayToken
	options.Upstream = "http://" + appAddress
	options.ProxyListen = anyPort
	worker := startWorker(t, rules, Config{Options: options})
	switch f.name {
	case "proxy":
		return deployment{worker.ProxyURL(), worker}
	case "middleware":
		limit := httplimit.Middleware(worker.limiter, httplimit.Options{Identity: options.Identity, Headers: options.Headers, CORSOrigins: options.CORSOrigins})
		forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: appAddress})
		return deployment{"http://" + testclient.StartUpstream(t, limit(forward).ServeHTTP), worker}
	}
	return deployment{f.startGateway(t, worker.check.getAddress(), appAddress), worker}
}

// startGateway changes only what the gateway's files tell a user to, the timeouts, and what isolates it from other tests.
func (f frontend) startGateway(t *testing.T, workerAddress, appAddress string) (baseURL string) {
	directory := t.TempDir()
	address := testenv.ReserveAddr(t)
	_, port, _ := strings.Cut(address, ":")
	edits := strings.NewReplacer(
		"127.0.0.1:8081", workerAddress, "127.0.0.1:3000", appAddress, ":8000", ":"+port,
		"198.51.100.0/24", balancerAddress+"/32", "250ms", "30s",
		`default "";`, `default "`+gatewayToken+`";`,
		"filename: ", "filename: "+directory+"/",
		"/etc/haproxy", directory, "abns@weir-check", "abns@weir-check-"+port,
	)
	files, _ := filepath.Glob(filepath.Join("..", "deploy", f.name, "*"))
	for _, file := range files {
		text, err := os.ReadFile(file)
		testenv.RequireNoError(t, err)
		writeFile(t, filepath.Join(directory, filepath.Base(file)), edits.Replace(string(text)))
	}
	f.runGateway(t, directory)
	baseURL = "http://" + address
	testenv.WaitUntil(t, f.name+" serves /ready", testclient.HasStatus(baseURL+"/ready", 200))
	return baseURL
}

// balancerClient connects from balancerAddress.
var balancerClient = &http.Client{Transport: &http.Transport{
	DialContext:       (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(balancerAddress)}}).DialContext,
	DisableKeepAlives: true,
}}

func getViaBalancer(t *testing.T, url string, headers ...string) testclient.Response {
	t.Helper()
	response, err := testclient.Do(balancerClient, http.MethodGet, url, "", headers...)
	testenv.RequireNoError(t, err)
	return response
}
