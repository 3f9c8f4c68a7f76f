package limiter

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/counters"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/limiter/internal/ruleset"
	"github.com/weir-limiter/weir/rule"
)

// The first stage of a check: find the rules that apply, and bind each to its counter. It takes no lock.

func (e *evaluation) matchRequests(requests []Request) error {
	for i := range requests {
		if err := e.matchRequest(&requests[i]); err != nil {
			return addBatchIndex(err, i)
		}
	}
	return nil
}

// matchRequest validates a request, and adds a match for each rule that applies to it.
func (e *evaluation) matchRequest(request *Request) error {
	state, err := e.addRequest(request)
	if err != nil {
		return err
	}
	if request.AdHoc.Window != 0 {
		return e.matchAdHocLimit(state, &request.AdHoc)
	}
	firstMatch := len(e.matches)
	e.matchRules(state, nil)
	if request.SecondKey != "" && request.SecondKey != request.Key {
		e.matchSecondOwner(request, firstMatch)
	}
	return nil
}

// addRequest validates and normalizes a request.
func (e *evaluation) addRequest(request *Request) (*requestState, error) {
	state := extendSlice(&e.requests) // reuses the old element's buffers
	subject := &state.subject
	// The pointers of one assignment share a test of the write barrier.
	subject.Key, subject.Tenant, subject.User, subject.IP = request.Key, request.Tenant, request.User, request.IP
	subject.Tier, subject.Endpoint, subject.Method = request.Tier, request.Endpoint, request.Method
	subject.Priority, subject.Namespace = request.Priority, e.limiter.namespace
	state.anchorDay = 0
	attributes := request.Attributes
	if d := e.limiter.directory.Load(); d != nil {
		attributes = e.applyDirectory(d, state, request)
	}
	if field, problem := subject.Prepare(&e.rules.Secret, attributes); field != "" {
		return nil, &RequestError{Field: field, Problem: problem}
	}
	if e.forceStoreRead { // only an operator's request does
		subject.AcceptFingerprints()
	}
	if request.KeyFingerprint != "" {
		digest, ok := rule.ParseFingerprint(request.KeyFingerprint)
		if !ok {
			return nil, &RequestError{Field: "key_fingerprint", Problem: "must be fp: and 32 hex digits"}
		}
		subject.SetKeyDigest(digest)
	}
	if request.Namespace != "" {
		if err := rule.ValidateNamespace(request.Namespace); err != nil {
			return nil, &RequestError{Field: "namespace", Problem: err.Error()}
		}
		subject.Namespace = request.Namespace
	}
	if request.Cost < 0 {
		return nil, &RequestError{Field: "cost", Problem: "must not be negative"}
	}
	if adHoc := &request.AdHoc; adHoc.Window != 0 && !adHoc.isInRange() {
		return nil, &RequestError{Field: "limit", Problem: fmt.Sprintf("%d in %s is out of range", adHoc.Limit, adHoc.Window)}
	}
	if len(request.Units) > 0 {
		if err := request.Units.Validate(); err != nil {
			return nil, err
		}
	}
	state.cost = max(request.Cost, 1)
	state.units, state.requestID, state.ticketDraft = request.Units, request.RequestID, request.TicketDraft
	state.priority = ""
	state.isEstimate = request.IsEstimate
	state.isPeek = request.Peek
	state.needsTicket = request.WantTicket || request.RequestID != ""
	state.isPreflight = request.Preflight
	state.describesLimit = request.DescribeLimit
	return state, nil
}

// matchRules adds a match for each rule that applies to the last request, except on the counters of earlier.
func (e *evaluation) matchRules(request *requestState, earlier []ruleMatch) {
	subject := &request.subject
	e.rulePositions = e.rules.Index.AppendMatches(e.rulePositions[:0], subject)
	for _, position := range e.rulePositions {
		r := e.rules.Rules[position]
		if r.IsOff || request.isPreflight && r.Config.Purpose == rule.Plan {
			continue
		}
		isExempt, isAnyPathExempt := e.selector.MatchExceptions(r, subject)
		if isExempt {
			continue
		}
		id, missing := r.ComputeCounterID(subject)
		if missing != nil {
			continue
		}
		variant := e.selector.SelectVariant(r, subject, e.time.Now)
		id = variant.ComputeCounterID(id)
		if earlier != nil && hasCounter(earlier, id) {
			continue
		}
		m := e.addMatch(request, r, variant, id)
		if r.HasUnit() {
			m.setPrice(request, e.selector.SelectPrice(r, subject, request.units))
		} else {
			m.setCost(request, e.selector.SelectCost(r, subject))
		}
		m.canReplace = len(r.Config.Replaces) > 0 && !isAnyPathExempt && r.Matcher.MatchesAllPaths(subject)
		if r.Spec.HasOverloadControl || r.HasPools {
			e.setPriorityAndTenant(m, request)
		}
	}
}

func hasCounter(matches []ruleMatch, id hashtable.ID) bool {
	for i := range matches {
		if matches[i].counterID == id {
			return true
		}
	}
	return false
}

func (e *evaluation) matchAdHocLimit(request *requestState, adHoc *AdHocLimit) error {
	if !e.rules.IsLoaded {
		return nil
	}
	variant, err := e.limiter.compiler.CompileAdHocVariant(e.rules, adHoc.Limit, adHoc.Window)
	if err != nil {
		return &RequestError{Field: "limit", Problem: err.Error()}
	}
	m := e.addMatch(request, e.rules.AdHoc, variant, e.rules.ComputeAdHocID(adHoc.Counter, adHoc.Window))
	m.setCost(request, 1)
	return nil
}

// addMatch adds a match of the last request. The caller must call its setCost or setPrice.
func (e *evaluation) addMatch(request *requestState, r *ruleset.Rule, variant *ruleset.LimitVariant, id hashtable.ID) *ruleMatch {
	m := extendSlice(&e.matches)
	*m = ruleMatch{}
	m.Rule = r
	m.variant = variant
	m.counterID = id
	m.requestIndex = len(e.requests) - 1
	m.anchorDay = uint8(request.anchorDay)
	if count := len(variant.Subcounters); count > 1 {
		m.subcounterIndex = rand.Int32N(int32(count))
	}
	return m
}

// setCost sets the amounts of a match whose rule has no unit.
func (m *ruleMatch) setCost(request *requestState, multiplier int64) {
	m.multiplier = multiplier
	cost := float64(request.cost) * float64(multiplier)
	if m.Rule.Spec.Kind == algorithm.Concurrency && cost > 1 {
		cost = 1
	}
	m.setAmounts(request, cost, cost)
}

func (m *ruleMatch) setAmounts(request *requestState, required, charge float64) {
	m.Required = required
	if !request.isPeek {
		m.ownSpend = charge
		m.Spend = charge
	}
}

// setPriorityAndTenant sets what a rule sheds and shares by.
func (e *evaluation) setPriorityAndTenant(m *ruleMatch, request *requestState) {
	priority := rule.Normal
	if m.Rule.Sheds {
		priority = e.selector.SelectPriority(m.Rule, &request.subject)
		if request.priority == "" && !m.Rule.IsShadow {
			request.priority = priority
		}
	}
	m.Overload.Rank = priority.Rank()
	m.isForced = m.Rule.Sheds && m.Overload.Rank == 0
	if m.Rule.ShareWeights != nil {
		tenant, _ := request.subject.Digest(m.Rule.ShareBy)
		m.Overload.Tenant = tenant.Hi | 1
		m.Overload.Weight = cmp.Or(m.Rule.ShareWeights[tenant], 1)
	}
}

// prepareMatches drops the replaced matches, merges those on one counter, and binds the rest.
func (e *evaluation) prepareMatches() {
	if len(e.matches) > 1 {
		e.dropReplacedMatches()
	}
	e.primaries = e.primaries[:0]
	for i := range e.matches {
		m := &e.matches[i]
		m.primary = m
		e.primaries = append(e.primaries, m)
	}
	if len(e.requests) > 1 {
		e.mergeMatchesByCounter()
	}
	e.bindCounters()
}

func (e *evaluation) dropReplacedMatches() {
	var hasReplaced bool
	for i := range e.matches {
		if !e.matches[i].canReplace {
			continue
		}
		for j := range e.matches {
			if other := &e.matches[j]; e.matches[i].Rule.Replaces(other.Rule) {
				other.variant = nil
				hasReplaced = true
			}
		}
	}
	if hasReplaced {
		e.matches = slices.DeleteFunc(e.matches, func(m ruleMatch) bool { return m.variant == nil })
	}
}

// mergeMatchesByCounter leaves one primary per counter, with the sum of the costs and the lowest limit and priority.
func (e *evaluation) mergeMatchesByCounter() {
	slices.SortFunc(e.primaries, func(a, b *ruleMatch) int {
		return cmp.Or(
			cmp.Compare(a.counterID.Key, b.counterID.Key),
			cmp.Compare(a.counterID.HashTag, b.counterID.HashTag),
			cmp.Compare(a.variant.Limit, b.variant.Limit))
	})
	distinct := e.primaries[:0]
	for _, m := range e.primaries {
		if len(distinct) == 0 || distinct[len(distinct)-1].counterID != m.counterID {
			distinct = append(distinct, m)
			continue
		}
		primary := distinct[len(distinct)-1]
		m.primary = primary
		primary.Spend += m.Spend
		primary.Required = max(primary.Required, m.Required, primary.Spend)
		primary.Overload.Rank = max(primary.Overload.Rank, m.Overload.Rank)
		primary.isForced = primary.isForced && m.isForced
	}
	e.primaries = distinct
}

// bindCounters points each primary at its subcounter, under this region's share of its limit.
func (e *evaluation) bindCounters() {
	e.locks = counters.LockSet{}
	for _, m := range e.primaries {
		if len(m.variant.Subcounters) == 0 {
			continue
		}
		id := ruleset.ComputeSubcounterID(m.counterID, int(m.subcounterIndex))
		spec := e.limiter.compiler.Specs.SelectAnchor(m.variant.Subcounters[m.subcounterIndex], int(m.anchorDay))
		e.limiter.counters.Bind(&m.Counter, id, spec, e.time)
		if m.Rule.IsRegional && m.Spec.IsShared {
			m.ApplyRegionShare(m.Required)
		}
		e.locks.Add(&m.Counter)
	}
}

// moveToNextSubcounters rebinds the matches that refused, if each of them has a subcounter left to try.
func (e *evaluation) moveToNextSubcounters() bool {
	for _, m := range e.primaries {
		if m.refusesCheck() && (int(m.triedCount)+1 >= len(m.variant.Subcounters) || m.refusal == StoreUnavailable) {
			return false
		}
	}
	for _, m := range e.primaries {
		if m.refusesCheck() {
			m.subcounterIndex = (m.subcounterIndex + 1) % int32(len(m.variant.Subcounters))
			m.triedCount++
		}
		m.roundTrip = tripNone
	}
	e.hasWaited = false
	e.bindCounters()
	return true
}
