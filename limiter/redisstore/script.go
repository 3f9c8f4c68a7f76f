package redisstore

import (
	"embed"
	"fmt"
	"maps"
	"regexp"
	"strconv"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

//go:embed lua/*.lua
var luaFiles embed.FS

// scriptConstants are the values that the script shares with Go, by their Lua names.
var scriptConstants = map[string]any{
	"BUCKET":         algorithm.Bucket,
	"FIXED_WINDOW":   algorithm.FixedWindow,
	"SLIDING_WINDOW": algorithm.SlidingWindow,
	"SLIDING_LOG":    algorithm.SlidingLog,
	"CONCURRENCY":    algorithm.Concurrency,

	"SPEND":        storeproto.Spend,
	"RESET":        storeproto.Reset,
	"ENFORCED":     storeproto.Enforced,
	"FORCED":       storeproto.Forced,
	"UNREPORTED":   storeproto.Unreported,
	"NO_HEARTBEAT": storeproto.NoHeartbeat,
	"LEAVING":      storeproto.Leaving,

	"HOLD_TIME_WEIGHT":        algorithm.HoldTimeWeight,
	"SYNC_INTERVAL":           storeproto.SyncInterval,
	"DEMAND_DECAY":            storeproto.DemandDecay,
	"TTL_GRACE":               storeproto.TTLGrace,
	"MEMBER_TTL":              storeproto.MemberTTL,
	"MAX_UNREPORTED_FRACTION": storeproto.MaxUnreportedFraction,
	"INITIAL_BUDGET_FRACTION": storeproto.InitialBudgetFraction,
	"MAX_DEMAND_ENTRIES":      storeproto.MaxDemandEntries,
	"REPLICA_CLOCK_MARGIN":    storeproto.ReplicaClockMargin,
	"MIN_DEMAND":              storeproto.MinDemand,
	"DEMAND_TTL_FACTOR":       storeproto.DemandTTLFactor,
	"MAX_LOW_BALANCE_HINTS":   storeproto.MaxLowBalanceHints,
	"MAX_HINTS_PER_HEARTBEAT": storeproto.MaxHintsPerHeartbeat,
	"MAX_SCANNED_EVENTS":      storeproto.MaxScannedEvents,

	"OPERAND_SIZE": operandSize,
	// A string, so that Redis does not format the number for each call.
	"IDEMPOTENCY_TTL_MILLISECONDS": strconv.Quote(fmt.Sprint(storeproto.IdempotencyTTL.Duration().Milliseconds())),
}

var (
	includePattern     = regexp.MustCompile(`include\('(\w+\.lua)'\)`)
	declarationPattern = regexp.MustCompile(`(?m)^local ([A-Z_]+) = (.+)$`)
	constantPattern    = regexp.MustCompile(`\b[A-Z_]{2,}\b`)
)

// buildScript returns the script's source.
func buildScript() string {
	return inlineConstants(readLua("algorithm.lua") + readLua("batch.lua"))
}

// readLua returns a file of the script, with each include('FILE') replaced by an expression that evaluates that file. Its
// value is what the file returns, and the file sees the locals that are in scope.
func readLua(name string) string {
	source, err := luaFiles.ReadFile("lua/" + name)
	if err != nil {
		panic(err) // the files are embedded
	}
	return includePattern.ReplaceAllStringFunc(string(source), func(include string) string {
		return "(function()\n" + readLua(includePattern.FindStringSubmatch(include)[1]) + "end)()"
	})
}

// inlineConstants replaces the names in scriptConstants, and those that any file declares as "local NAME = VALUE", by their
// values. As a local, each would be an upvalue that Redis allocates for every call.
func inlineConstants(source string) string {
	values := maps.Clone(scriptConstants)
	substitute := func(code string) string {
		return constantPattern.ReplaceAllStringFunc(code, func(name string) string {
			if value, isConstant := values[name]; isConstant {
				return fmt.Sprintf("(%v)", value)
			}
			return name
		})
	}
	for _, declaration := range declarationPattern.FindAllStringSubmatch(source, -1) {
		values[declaration[1]] = substitute(declaration[2])
	}
	return substitute(declarationPattern.ReplaceAllString(source, ""))
}
