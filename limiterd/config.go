package limiterd

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/weir-limiter/weir/limiter/identity"
	"github.com/weir-limiter/weir/limiter/identity/jwks"
	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/rule"
)

// Config has all the settings of a worker. The tags define limiterd's flags.
type Config struct {
	Server    string   `placeholder:"URL" help:"The control plane, which pushes the rules."`
	Token     string   `env:"WEIR_TOKEN,WEIR_WORKER_TOKEN" help:"The worker token for --server."`
	Rules     []string `placeholder:"FILE" help:"Read the rules from files instead of a server. Edits apply within seconds."`
	Directory string   `placeholder:"FILE" help:"With --rules: read tenants and keys from this CSV or JSON Lines file. Edits apply within seconds."`
	Secret    string   `placeholder:"PHRASE" help:"With --rules and --redis: a long random phrase, the same on every worker, that keys fingerprints and tickets."`

	Standalone bool   `help:"Count in this process alone, without Redis."`
	Listen     string `default:"127.0.0.1:8081" placeholder:"ADDR" help:"The listen address for /check, /forward-auth, health and metrics (default: ${default})."`
	RLSListen  string `name:"rls-listen" placeholder:"ADDR" help:"The listen address for Envoy's rate limit service."`
	// Data, when empty, saves nothing.
	Data string `placeholder:"DIR" help:"The directory for the saved rules and, without Redis, the counters (default: a directory under the user's configuration)."`

	Options `embed:""`

	Logger *slog.Logger `kong:"-"`
}

// Options are the settings that limiterd and `weir up` share. Zero values take the defaults in the tags.
type Options struct {
	Redis         string        `group:"Counting" placeholder:"URL" help:"Share counters through redis://, rediss://, redis+sentinel:// or redis+cluster://."`
	Region        string        `group:"Counting" help:"The region that this worker and its Redis are in."`
	Namespace     string        `group:"Counting" placeholder:"NAME" help:"The namespace of the checks that name none."`
	WorkerID      string        `group:"Counting" name:"worker-id" placeholder:"NAME" help:"This worker's name, unique in the fleet (default: the host name with a random suffix)."`
	StoreTimeout  time.Duration `group:"Counting" help:"Timeout for Redis in a check of an auto rule. By default it follows the measured round trip."`
	StrictTimeout time.Duration `group:"Counting" help:"Timeout for Redis in a check that must be exact. By default it follows the measured round trip."`
	MaxKeys       int           `group:"Counting" placeholder:"N" help:"The maximum number of counters in memory (default: 16 million)."`
	Reach         int           `group:"Counting" placeholder:"N" help:"The number of workers to which the balancer sends one subject (default: all)."`
	ReachBy       string        `group:"Counting" placeholder:"ATTRIBUTE" help:"The attribute that the balancer hashes, such as tenant (default: key)."`

	CheckToken  string           `group:"Listeners" placeholder:"TOKEN" help:"The token required by /check, /settle, /forward-auth and the Envoy service."`
	NoCheckAuth bool             `group:"Listeners" help:"Listen beyond loopback without --check-token."`
	TLSCert     string           `group:"Listeners" name:"tls-cert" placeholder:"FILE" help:"Serve TLS on every listener with this PEM certificate. It is reloaded when the file changes."`
	TLSKey      string           `group:"Listeners" name:"tls-key" placeholder:"FILE" help:"The key of --tls-cert."`
	Headers     wire.HeaderStyle `group:"Listeners" placeholder:"STYLE" help:"Any of ratelimit (the default), x-ratelimit, ietf or ietf-12, or none."`
	Upstream    string           `group:"Listeners" placeholder:"URL" help:"Run a rate-limiting reverse proxy for this http://, https:// or h2c:// service."`
	ProxyListen string           `group:"Listeners" placeholder:"ADDR" help:"The listen address of the proxy."`
	LLM         bool             `group:"Listeners" name:"llm" help:"In the proxy, read the model and meter the tokens of calls to OpenAI's and Anthropic's APIs."`
	CORSOrigins []wire.Origin    `group:"Listeners" name:"cors-origin" placeholder:"ORIGIN" help:"A web origin that may read rejections of requests with credentials. Any origin may read the others."`
	Profiling   bool             `group:"Listeners" help:"Serve Go's profiles at /debug/pprof/, behind --check-token."`
	RuleMetrics int              `group:"Listeners" placeholder:"N" help:"Export weir_rule_decisions_total for the first N rules by id, at most 1000. The others share one label."`
	DrainDelay  time.Duration    `group:"Listeners" default:"0s" help:"How long to keep serving after SIGTERM, while /readyz returns 503."`

	DecisionLog    string `group:"Decision log" placeholder:"FILE" help:"Append a JSON line for each refusal to this file, or to standard output with -."`
	DecisionLogAll bool   `group:"Decision log" help:"Log admissions too."`

	Response rule.Response `embed:"" prefix:"response-" group:"Rejections by rules without a response"`

	Identity identity.Config `embed:"" group:"Identity, for /forward-auth and the proxy"`
	JWT      jwks.Config     `embed:"" group:"Identity, for /forward-auth and the proxy"`
}

// minSecretLength gives a random base64 phrase 96 bits of entropy.
const minSecretLength = 16

// maxRuleMetrics keeps the 3 series per rule of 100 workers to 300,000, which one Prometheus handles.
const maxRuleMetrics = 1000

func (c *Config) validate() error {
	fromFiles := len(c.Rules) > 0
	for _, problem := range []struct {
		isPresent bool
		message   string
	}{
		{c.Redis == "" && !c.Standalone, "give --redis URL, so that workers share their limits, or --standalone if this is the only one"},
		{c.Redis != "" && c.Standalone, "give --redis or --standalone, not both"},
		{c.Server == "" && !fromFiles, "give --server URL or --rules FILE: a worker needs rules"},
		{c.Server != "" && fromFiles, "give --server or --rules, not both: WEIR_SERVER in the environment also sets --server"},
		{c.Server != "" && c.Token == "", "--server needs --token, a worker token of that control plane"},
		{c.Server != "" && c.Secret != "", "--secret is for --rules: a server sends its own"},
		{c.Server != "" && c.Directory != "", "--directory is for --rules: a server sends its own"},
		{fromFiles && c.Redis != "" && c.Secret == "", "--rules with --redis needs --secret: a long random phrase, the same on every worker"},
		{c.Secret != "" && len(c.Secret) < minSecretLength, fmt.Sprintf("--secret needs at least %d characters", minSecretLength)},
		{c.CheckToken != "" && c.NoCheckAuth, "give --check-token or --no-check-auth, not both"},
		{(c.TLSCert == "") != (c.TLSKey == ""), "--tls-cert and --tls-key must be given together"},
		{(c.Upstream == "") != (c.ProxyListen == ""), "--upstream and --proxy-listen must be given together"},
		{c.LLM && c.Upstream == "", "--llm needs --upstream: only the proxy sees request and response bodies"},
		{len(c.Identity.ListJSONFields()) > 0 && c.Upstream == "", "a json:FIELD source needs --upstream: only the proxy sees request bodies"},
		{c.StoreTimeout < 0 || c.StrictTimeout < 0 || c.DrainDelay < 0, "--store-timeout, --strict-timeout and --drain-delay can't be negative"},
		{c.RuleMetrics < 0 || c.RuleMetrics > maxRuleMetrics, fmt.Sprintf("--rule-metrics must be from 0 to %d", maxRuleMetrics)},
		{c.MaxKeys < 0 || c.Reach < 0, "--max-keys and --reach can't be negative"},
	} {
		if problem.isPresent {
			return errors.New(problem.message)
		}
	}
	if err := rule.ValidateNamespace(c.Namespace); c.Namespace != "" && err != nil {
		return fmt.Errorf("--namespace: %w", err)
	}
	return errors.Join(c.checkExposure(c.Listen), c.checkExposure(c.RLSListen), c.Identity.Validate())
}

// checkExposure rejects an unauthenticated listener beyond loopback, through which anyone could spend any subject's quota.
func (c *Config) checkExposure(address string) error {
	if address == "" {
		return nil
	}
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return fmt.Errorf("%q is not an address to listen on: write HOST:PORT, such as 127.0.0.1:8081", address)
	}
	ip, _ := netip.ParseAddr(host)
	if ip.IsLoopback() || strings.EqualFold(host, "localhost") || c.CheckToken != "" || c.NoCheckAuth {
		return nil
	}
	return fmt.Errorf("%s is beyond loopback, where anyone could spend any subject's quota: give --check-token, or --no-check-auth on a private network", address)
}
