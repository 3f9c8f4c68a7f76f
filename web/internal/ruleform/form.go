// Package ruleform converts between a rule and the fields of an HTML form. It checks syntax only; package rule
// validates the result. The form has no overrides, so saving it preserves the stored ones.
package ruleform

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-limiter/weir/rule"
)

// Form holds the submitted values. Field names are the paths that [rule.FieldError] uses.
type Form struct{ url.Values }

// Row is one row of a list. Its inputs are named LIST.left and LIST.right.
type Row struct{ Left, Right string }

// Key returns the left value without its quotes, which is the key of the map entry that the row represents.
func (r Row) Key() string {
	key, _ := unquote(r.Left) // ParseRule reports malformed quotes by row index.
	return key
}

// noAttributes in the "per" field selects a single counter. A blank field selects the default of the scope.
const noAttributes = "none"

// Rows returns the non-blank rows of a list.
func (f Form) Rows(list string) []Row {
	left := f.Values[list+".left"]
	right := f.Values[list+".right"]
	rows := make([]Row, max(len(left), len(right)))
	for i, text := range left {
		rows[i].Left = strings.TrimSpace(text)
	}
	for i, text := range right {
		rows[i].Right = strings.TrimSpace(text)
	}
	return slices.DeleteFunc(rows, func(row Row) bool { return row == Row{} })
}

func (f Form) addRow(list, left, right string) {
	f.Add(list+".left", left)
	f.Add(list+".right", right)
}

func (f Form) addWeights(list string, weights map[string]float64) {
	for _, name := range slices.Sorted(maps.Keys(weights)) {
		f.addRow(list, quote(name), strconv.FormatFloat(weights[name], 'f', -1, 64))
	}
}

// FromRule returns the form that represents r.
func FromRule(r rule.Rule) Form {
	f := Form{url.Values{
		"id": {r.ID}, "namespace": {r.Namespace}, "description": {r.Description}, "scope": {string(r.Scope)}, "per": {formatList(r.Per)},
		"limit": {strconv.FormatInt(r.Limit, 10)}, "window": {string(r.Window)}, "timezone": {r.Timezone},
		"algorithm": {string(r.Algorithm)}, "purpose": {string(r.Purpose)}, "consistency": {string(r.Consistency)},
		"on_failure": {string(r.OnFailure)}, "action": {string(r.Action)}, "regions": {string(r.Regions.Mode)},
		"replaces": {formatList(r.Replaces)},
	}}
	if r.Per != nil && len(r.Per) == 0 {
		f.Set("per", noAttributes)
	}
	f.setCharging(r)
	if r.CaseSensitive {
		f.Set("case_sensitive", "true")
	}
	if r.Envoy != nil {
		f.Set("envoy.name", r.Envoy.Name)
		f.Set("envoy.metadata", string(r.Envoy.Metadata))
	}
	f.setResponse(r.Response)
	if r.Burst != 0 {
		f.Set("burst", strconv.FormatInt(r.Burst, 10))
	}
	if r.Subcounters != 0 {
		f.Set("subcounters", strconv.Itoa(r.Subcounters))
	}
	for _, attribute := range slices.Sorted(maps.Keys(r.Match)) {
		f.addRow("match", quote(attribute), formatList(r.Match[attribute]))
	}
	for _, match := range r.Except {
		f.addRow("except", FormatMatch(match), "")
	}
	for _, cost := range r.Costs {
		f.addRow("costs", FormatMatch(cost.Match), formatCost(cost))
	}
	for _, ranking := range r.Priorities {
		f.addRow("priorities", FormatMatch(ranking.Match), string(ranking.Priority))
	}
	f.addTiers(&r)
	f.addWeights("regions.shares", r.Regions.Shares)
	if r.Queue != nil {
		f.Set("queue.max_wait", string(r.Queue.MaxWait))
		if r.Queue.MaxSize != 0 {
			f.Set("queue.max_size", strconv.Itoa(r.Queue.MaxSize))
		}
	}
	if r.Adaptive != nil {
		f.Set("adaptive.min", strconv.FormatInt(r.Adaptive.Min, 10))
		f.Set("adaptive.max", strconv.FormatInt(r.Adaptive.Max, 10))
	}
	if r.Share != nil {
		f.Set("share.by", r.Share.By)
		f.addWeights("share.weights", r.Share.Weights)
	}
	return f
}

// ParseRule returns the rule with every field that could be parsed, and the errors of the other fields.
func (f Form) ParseRule() (rule.Rule, rule.FieldErrors) {
	p := parser{Form: f}
	r := rule.Rule{
		ID: p.getText("id"), Namespace: p.getText("namespace"), Description: NormalizeNewlines(f.Get("description")), Scope: rule.Scope(p.getText("scope")),
		Per: p.parsePer(), Match: p.parseMatchRows(), Replaces: p.parseList("replaces"),
		Limit: p.parseCount("limit", p.getText("limit")), Window: rule.Window(p.getText("window")), Timezone: p.getText("timezone"),
		Burst: p.parseOptionalCount("burst"), Subcounters: int(p.parseOptionalCount("subcounters")),
		Algorithm: rule.Algorithm(p.getText("algorithm")), Purpose: rule.Purpose(p.getText("purpose")),
		Consistency: rule.Consistency(p.getText("consistency")), OnFailure: rule.FailureMode(p.getText("on_failure")),
		Action:  rule.Action(p.getText("action")),
		Regions: rule.Regions{Mode: rule.RegionMode(p.getText("regions")), Shares: p.parseWeights("regions.shares")},
	}
	r.CaseSensitive = p.getText("case_sensitive") == "true"
	r.Envoy = p.parseEnvoyReply()
	p.parseCharging(&r)
	r.Response = p.parseResponse()
	r.Tiers = p.parseTiers()
	for i, row := range f.Rows("except") {
		r.Except = append(r.Except, p.parseMatchLine(FormatRowField("except", i), row.Left))
	}
	for i, row := range f.Rows("costs") {
		field := FormatRowField("costs", i)
		r.Costs = append(r.Costs, p.parseCost(field, row))
	}
	for i, row := range f.Rows("priorities") {
		r.Priorities = append(r.Priorities, rule.Ranking{Match: p.parseMatchLine(FormatRowField("priorities", i), row.Left), Priority: rule.Priority(row.Right)})
	}
	if queue := (rule.Queue{MaxWait: rule.Window(p.getText("queue.max_wait")), MaxSize: int(p.parseOptionalCount("queue.max_size"))}); queue != (rule.Queue{}) {
		r.Queue = &queue
	}
	if bounds := (rule.Adaptive{Min: p.parseOptionalCount("adaptive.min"), Max: p.parseOptionalCount("adaptive.max")}); bounds != (rule.Adaptive{}) {
		r.Adaptive = &bounds
	}
	if share := (rule.Share{By: p.getText("share.by"), Weights: p.parseWeights("share.weights")}); share.By != "" || share.Weights != nil {
		r.Share = &share
	}
	if r.Regions.Mode != "" && r.Regions.Shares != nil {
		p.addError("regions", errors.New("choose a mode or give fixed shares, not both"))
	}
	return r, p.fieldErrors
}

// FormatRowField returns the field name under which the errors of a row are reported.
func FormatRowField(list string, i int) string { return fmt.Sprintf("%s[%d]", list, i) }

// parser accumulates errors, so that one submission reports all of them.
type parser struct {
	Form
	fieldErrors rule.FieldErrors
}

func (p *parser) addError(field string, err error) {
	if err != nil {
		p.fieldErrors = append(p.fieldErrors, rule.FieldError{Field: field, Problem: err.Error()})
	}
}

func (p *parser) getText(field string) string { return strings.TrimSpace(p.Get(field)) }

func (p *parser) parseCount(field, text string) int64 {
	count, err := ParseCount(text)
	p.addError(field, err)
	return count
}

func (p *parser) parseOptionalCount(field string) int64 {
	if p.getText(field) == "" {
		return 0
	}
	return p.parseCount(field, p.getText(field))
}

func (p *parser) parseList(field string) []string {
	values, err := parseList(p.getText(field))
	p.addError(field, err)
	return values
}

func (p *parser) parsePer() []string {
	if p.getText("per") == noAttributes {
		return []string{}
	}
	return p.parseList("per")
}

func (p *parser) parseMatchLine(field, text string) rule.Match {
	match, err := ParseMatch(text)
	p.addError(field, err)
	return match
}

func (p *parser) parseMatchRows() rule.Match {
	match := rule.Match{}
	for i, row := range p.Rows("match") {
		p.addError(FormatRowField("match", i), addCondition(match, row.Left, row.Right))
	}
	if len(match) == 0 {
		return nil
	}
	return match
}

func (p *parser) parseWeights(list string) map[string]float64 {
	weights := map[string]float64{}
	for i, row := range p.Rows(list) {
		name, err := unquote(row.Left)
		weight, numberErr := strconv.ParseFloat(row.Right, 64)
		if _, isDuplicate := weights[name]; isDuplicate {
			err = fmt.Errorf("%s is given twice", row.Left)
		} else if numberErr != nil || math.IsNaN(weight) || math.IsInf(weight, 0) {
			err = errors.New("expected a number, such as 3 or 0.5")
		}
		p.addError(FormatRowField(list, i), err)
		weights[name] = weight
	}
	if len(weights) == 0 {
		return nil
	}
	return weights
}

func (p *parser) parseEnvoyReply() *rule.EnvoyReply {
	name := p.getText("envoy.name")
	metadata := p.getText("envoy.metadata")
	switch {
	case name == "" && metadata == "":
		return nil
	case metadata == "":
		return &rule.EnvoyReply{Name: name}
	case !json.Valid([]byte(metadata)):
		p.addError("envoy.metadata", errors.New(`expected a JSON object, such as {"plan": "free"}`))
		return &rule.EnvoyReply{Name: name}
	}
	return &rule.EnvoyReply{Name: name, Metadata: json.RawMessage(metadata)}
}
