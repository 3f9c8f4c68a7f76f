package traffic

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

const (
	// topListCapacity is the size to which a list in memory is cut when it has doubled. A subject with more than
	// 1/topListCapacity of the list's weight is never evicted.
	topListCapacity = 100
	// storedListCapacity is twice the rows that the console shows.
	storedListCapacity = 20
	topTableVersion    = 1
)

// The indexes of topTable.Lists. They are stored, so the order is fixed.
const (
	tenantList = iota
	keyList
	addressList
	subjectList
	topListCount
)

// topsByMinute holds a table for each minute and series.
type topsByMinute map[int64]map[string]*topTable

// topTable holds the top lists of one series in one bucket. Its JSON form is stored.
type topTable struct {
	Version     int                   `json:"version"`
	Lists       [topListCount]topList `json:"lists"`
	totalWeight float64
}

// topList is a Space-Saving summary. A new entry starts at the highest rank ever evicted, so that a subject
// that becomes heavy late still enters the list.
type topList struct {
	Entries        map[string]*topEntry `json:"entries,omitempty"`
	MaxEvictedRank float64              `json:"cut,omitempty"`
}

type topEntry struct {
	Name    string  `json:"name"`
	Allowed float64 `json:"allowed,omitempty"`
	Refused float64 `json:"refused,omitempty"`
	Rank    float64 `json:"rank"`
	// Rule and Request describe a decision of the rule with the most refusals, or the latest admission.
	Rule    string           `json:"rule"`
	Request *limiter.Request `json:"request"`
	// OtherRules holds the part of Refused that rules other than Rule caused.
	OtherRules map[string]ruleRefusals `json:"other_rules,omitempty"`
	// increments lets a range start in the middle of a minute. It is not stored.
	increments []increment
}

type ruleRefusals struct {
	Refused float64          `json:"refused"`
	Request *limiter.Request `json:"request"`
}

// increment sums consecutive samples of one entry, second and rule.
type increment struct {
	at               int64
	rule             string
	allowed, refused float64
}

// countMainRefusals returns the refusals by e.Rule.
func (e *topEntry) countMainRefusals() float64 {
	refused := e.Refused
	for _, other := range e.OtherRules {
		refused -= other.Refused
	}
	return refused
}

// addDecisions adds decisions of one rule, and keeps the rule with the most refusals in e.Rule.
func (e *topEntry) addDecisions(ruleID string, request *limiter.Request, allowed, refused float64) {
	e.Allowed += allowed
	switch {
	case e.Refused == 0 || refused > 0 && ruleID == e.Rule:
		e.Rule = ruleID
		e.Request = request
	case refused > 0:
		if e.OtherRules == nil {
			e.OtherRules = map[string]ruleRefusals{}
		}
		main := ruleRefusals{Refused: e.countMainRefusals(), Request: e.Request}
		other := ruleRefusals{Refused: e.OtherRules[ruleID].Refused + refused, Request: request}
		e.OtherRules[ruleID] = other
		if other.Refused > main.Refused {
			delete(e.OtherRules, ruleID)
			e.OtherRules[e.Rule] = main
			e.Rule = ruleID
			e.Request = request
		}
	}
	e.Refused += refused
}

func (e *topEntry) recordIncrement(next increment) {
	last := len(e.increments) - 1
	if last < 0 || e.increments[last].at != next.at || e.increments[last].rule != next.rule {
		e.increments = append(e.increments, next)
		return
	}
	e.increments[last].allowed += next.allowed
	e.increments[last].refused += next.refused
}

// computeRank orders the subject list by all decisions, and the other lists by refusals.
func computeRank(listIndex int, allowed, refused float64) float64 {
	if listIndex == subjectList {
		return allowed + refused
	}
	return refused
}

func (l *topList) getOrAddEntry(id, name string) *topEntry {
	if l.Entries == nil {
		l.Entries = map[string]*topEntry{}
	}
	if l.Entries[id] == nil {
		l.Entries[id] = &topEntry{Name: name, Rank: l.MaxEvictedRank}
	}
	return l.Entries[id]
}

func (l *topList) truncate(capacity int) {
	if len(l.Entries) <= capacity {
		return
	}
	ids := slices.SortedFunc(maps.Keys(l.Entries), func(a, b string) int { return cmp.Compare(l.Entries[b].Rank, l.Entries[a].Rank) })
	l.MaxEvictedRank = max(l.MaxEvictedRank, l.Entries[ids[capacity]].Rank)
	for _, id := range ids[capacity:] {
		delete(l.Entries, id)
	}
}

// addSample counts sample for its rule, and for all decisions if it is the verdict that the caller received.
func (t topsByMinute) addSample(sample *protocol.Sample) {
	minute := floorToStep(sample.At.Unix(), minuteStep)
	if t[minute] == nil {
		t[minute] = map[string]*topTable{}
	}
	addToSeries := func(series string) {
		if t[minute][series] == nil {
			t[minute][series] = &topTable{}
		}
		t[minute][series].addSample(sample, series != protocol.AllDecisions)
	}
	if sample.Rule != "" {
		addToSeries(sample.Rule)
	}
	if !sample.Secondary && sample.Outcome != protocol.WouldRefuse {
		addToSeries(protocol.AllDecisions)
	}
}

func (t *topTable) addSample(sample *protocol.Sample, includeSubject bool) {
	t.totalWeight += sample.Weight
	client := sample.Value(rule.AttrIP)
	t.addToList(tenantList, sample.Request.Tenant, sample.Request.Tenant, sample)
	t.addToList(keyList, sample.Request.KeyFingerprint, sample.MaskedKey, sample)
	t.addToList(addressList, client, client, sample)
	if includeSubject && sample.Subject != "" {
		t.addToList(subjectList, strconv.FormatUint(sample.Counter, 36), sample.Subject, sample)
	}
}

func (t *topTable) addToList(listIndex int, id, name string, sample *protocol.Sample) {
	added := increment{at: sample.At.Unix(), rule: sample.Rule}
	if sample.Outcome == protocol.Allowed {
		added.allowed = sample.Weight
	} else {
		added.refused = sample.Weight
	}
	list := &t.Lists[listIndex]
	rank := computeRank(listIndex, added.allowed, added.refused)
	// A full list of refusals counts admissions only for its existing entries.
	if id == "" || rank == 0 && list.Entries[id] == nil && len(list.Entries) >= topListCapacity {
		return
	}
	entry := list.getOrAddEntry(id, name)
	entry.Rank += rank
	entry.addDecisions(sample.Rule, &sample.Request, added.allowed, added.refused)
	entry.recordIncrement(added)
	if len(list.Entries) > 2*topListCapacity {
		list.truncate(topListCapacity)
	}
}

// selectSince returns a table, for merging, of the samples from the time since.
func (t *topTable) selectSince(since int64) *topTable {
	selected := &topTable{}
	for listIndex := range t.Lists {
		for id, entry := range t.Lists[listIndex].Entries {
			for _, part := range entry.increments {
				if part.at >= since {
					request := cmp.Or(entry.OtherRules[part.rule].Request, entry.Request)
					selected.Lists[listIndex].getOrAddEntry(id, entry.Name).addDecisions(part.rule, request, part.allowed, part.refused)
				}
			}
		}
	}
	return selected
}

// merge adds the counts of other. It omits other's initial ranks, which would accumulate with each merge.
func (t *topTable) merge(other *topTable) {
	for listIndex := range t.Lists {
		for id, source := range other.Lists[listIndex].Entries {
			if source == nil || source.Request == nil {
				continue
			}
			entry := t.Lists[listIndex].getOrAddEntry(id, source.Name)
			entry.Rank += computeRank(listIndex, source.Allowed, source.Refused)
			entry.addDecisions(source.Rule, source.Request, source.Allowed, source.countMainRefusals())
			for ruleID, refusals := range source.OtherRules {
				entry.addDecisions(ruleID, cmp.Or(refusals.Request, source.Request), 0, refusals.Refused)
			}
		}
	}
}

// decodeTable returns an empty table if body is empty, corrupt or of another version.
func decodeTable(body string) *topTable {
	table := &topTable{}
	if json.Unmarshal([]byte(body), table) != nil || table.Version != topTableVersion {
		return &topTable{Version: topTableVersion}
	}
	return table
}

func mergeStoredTable(stored string, additions []*topTable) (string, error) {
	table := decodeTable(stored)
	for _, addition := range additions {
		table.merge(addition)
	}
	for listIndex := range table.Lists {
		list := &table.Lists[listIndex]
		maps.DeleteFunc(list.Entries, func(_ string, e *topEntry) bool { return listIndex != subjectList && e.Refused == 0 })
		list.truncate(storedListCapacity)
	}
	body, err := json.Marshal(table)
	return string(body), err
}

// listHeavyHitters returns up to limit entries, highest rank first.
func (l *topList) listHeavyHitters(limit int) []model.HeavyHitter {
	entries := slices.SortedFunc(maps.Values(l.Entries), func(a, b *topEntry) int {
		return cmp.Or(cmp.Compare(b.Rank, a.Rank), strings.Compare(a.Name, b.Name))
	})
	hitters := []model.HeavyHitter{}
	for _, entry := range entries {
		if len(hitters) < limit && entry.Rank > 0 {
			hitters = append(hitters, model.HeavyHitter{
				Name: entry.Name, Allowed: roundCount(entry.Allowed), Refused: roundCount(entry.Refused),
				Rules: entry.listRefusals(), Rule: entry.Rule, Request: *entry.Request,
			})
		}
	}
	return hitters
}

func (e *topEntry) listRefusals() []model.RuleRefusals {
	if e.Refused == 0 {
		return nil
	}
	refusals := []model.RuleRefusals{{Rule: e.Rule, Refused: roundCount(e.countMainRefusals())}}
	for ruleID, other := range e.OtherRules {
		refusals = append(refusals, model.RuleRefusals{Rule: ruleID, Refused: roundCount(other.Refused)})
	}
	slices.SortFunc(refusals[1:], func(a, b model.RuleRefusals) int {
		return cmp.Or(cmp.Compare(b.Refused, a.Refused), strings.Compare(a.Rule, b.Rule))
	})
	return refusals
}

func roundCount(estimate float64) int64 { return int64(math.Round(estimate)) }
