package traffic

import (
	"strings"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

// matchesField reports whether a filter's field is empty or equal to value.
func matchesField[T ~string](field, value T) bool { return field == "" || field == value }

func matchesClass(f *model.Filter, scope rule.Scope, priority rule.Priority, outcome protocol.Outcome) bool {
	matchesOutcome := matchesField(f.Outcome, string(outcome)) || f.Outcome == model.AnyRefusal && outcome.Refused()
	return matchesOutcome && matchesField(f.Scope, scope) && matchesField(f.Priority, priority)
}

// matchesGroup tests the fields that also filter counts. Without a rule in f, a request matches once: under the
// rule that its reply named.
func matchesGroup(f *model.Filter, sample *protocol.Sample) bool {
	matchesRule := f.Rule == "" && !sample.Secondary || f.Rule == sample.Rule
	return matchesRule && matchesClass(f, sample.Scope, sample.Priority, sample.Outcome)
}

// matchesRequest tests the fields that filter only individual decisions.
func matchesRequest(f *model.Filter, sample *protocol.Sample) bool {
	request := &sample.Request
	return f.TrafficScope.IncludesNamespace(request.Namespace) &&
		matchesField(f.Tenant, request.Tenant) && matchesField(f.User, request.User) && matchesField(f.Worker, sample.Worker) &&
		(matchesField(f.Key, request.KeyFingerprint) || f.Key == sample.MaskedKey) &&
		(matchesField(f.IP, request.IP) || f.IP == sample.Value(rule.AttrIP)) &&
		strings.HasPrefix(request.Endpoint, f.Endpoint)
}
