package rule

// Scope is the kind of subject that a rule limits.
type Scope string

// The scopes.
const (
	ScopeIP     Scope = "ip"
	ScopeGlobal Scope = "global"
	ScopeTenant Scope = "tenant"
	ScopeUser   Scope = "user"
	ScopeKey    Scope = "key"
	ScopeRoute  Scope = "route"
)

// Algorithm is a rule's counting algorithm.
type Algorithm string

// The algorithms.
const (
	TokenBucket   Algorithm = "token_bucket"
	GCRA          Algorithm = "gcra"
	FixedWindow   Algorithm = "fixed_window"
	SlidingWindow Algorithm = "sliding_window"
	SlidingLog    Algorithm = "sliding_log"
	Concurrency   Algorithm = "concurrency"
)

// Purpose is the reason for a rule. It selects defaults, and only capacity rules shed load.
type Purpose string

// The purposes.
const (
	Plan     Purpose = "plan"
	Capacity Purpose = "capacity"
	Abuse    Purpose = "abuse"
)

// Consistency says when a check waits for Redis.
type Consistency string

// The consistency modes.
const (
	Auto     Consistency = "auto"
	Strict   Consistency = "strict"
	Eventual Consistency = "eventual"
	Local    Consistency = "local"
)

// FailureMode is a rule's behavior while Redis is unreachable.
type FailureMode string

// The failure modes.
const (
	FailOpen   FailureMode = "open"
	FailLocal  FailureMode = "local"
	FailClosed FailureMode = "closed"
)

// Action says what a rule does with a request over its limit.
type Action string

// The actions.
const (
	Reject Action = "reject"
	Shadow Action = "shadow"
	Off    Action = "off"
)

// Priority orders requests for shedding.
type Priority string

// The priorities.
const (
	Critical Priority = "critical"
	High     Priority = "high"
	Normal   Priority = "normal"
	Low      Priority = "low"
)

// RegionMode says how regions divide a limit that has no fixed shares.
type RegionMode string

// The region modes.
const (
	ByDemand   RegionMode = "demand"
	EachRegion RegionMode = "each"
)

// Every value of each enumeration. Scopes are in the order of enforcement, priorities from the highest.
var (
	Scopes        = []Scope{ScopeIP, ScopeGlobal, ScopeTenant, ScopeUser, ScopeKey, ScopeRoute}
	Algorithms    = []Algorithm{TokenBucket, GCRA, FixedWindow, SlidingWindow, SlidingLog, Concurrency}
	Purposes      = []Purpose{Plan, Capacity, Abuse}
	Consistencies = []Consistency{Auto, Strict, Eventual, Local}
	FailureModes  = []FailureMode{FailOpen, FailLocal, FailClosed}
	Actions       = []Action{Reject, Shadow, Off}
	Priorities    = []Priority{Critical, High, Normal, Low}
	RegionModes   = []RegionMode{ByDemand, EachRegion}
)

// Rank returns the index of p in [Priorities]. The empty priority ranks as normal, and an unknown one as -1.
func (p Priority) Rank() int {
	switch p {
	case Critical:
		return 0
	case High:
		return 1
	case Normal, "":
		return 2
	case Low:
		return 3
	}
	return -1
}

// The built-in attributes. Any other name is a custom attribute.
const (
	AttrKey      = "key"
	AttrTenant   = "tenant"
	AttrUser     = "user"
	AttrIP       = "ip"
	AttrTier     = "tier"
	AttrEndpoint = "endpoint"
	AttrMethod   = "method"
	AttrPriority = "priority"
)

// BuiltinAttributes lists the attributes that a request has fields for.
var BuiltinAttributes = []string{AttrKey, AttrTenant, AttrUser, AttrIP, AttrTier, AttrEndpoint, AttrMethod, AttrPriority}
