package ruleform

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/weir-limiter/weir/rule"
)

// The fields that say what a rule charges for: unit, weights, count and ban.

func (f Form) setCharging(r rule.Rule) {
	f.Set("unit", r.Unit)
	if r.Ban != nil {
		f.Set("ban.durations", joinWords(r.Ban.Durations))
		f.Set("ban.reset_after", string(r.Ban.ResetAfter))
	}
	if r.Count != nil {
		f.Set("count.status", joinWords(r.Count.Status))
	}
}

func (p *parser) parseCharging(r *rule.Rule) {
	r.Unit = p.getText("unit")
	ban := rule.Ban{Durations: splitWords[rule.Window](p.getText("ban.durations")), ResetAfter: rule.Window(p.getText("ban.reset_after"))}
	if ban.Durations != nil || ban.ResetAfter != "" {
		r.Ban = &ban
	}
	if statuses := splitWords[rule.StatusPattern](p.getText("count.status")); statuses != nil {
		r.Count = &rule.Count{Status: statuses}
	}
}

// formatCost returns the multiplier of cost, or its weights as "input_tokens=3, output_tokens=15".
func formatCost(cost rule.Cost) string {
	if cost.Weights == nil {
		return strconv.FormatInt(cost.Cost, 10)
	}
	var terms []string
	for _, unit := range slices.Sorted(maps.Keys(cost.Weights)) {
		terms = append(terms, unit+"="+strconv.FormatFloat(cost.Weights[unit], 'f', -1, 64))
	}
	return joinWords(terms)
}

func (p *parser) parseCost(field string, row Row) rule.Cost {
	cost := rule.Cost{Match: p.parseMatchLine(field, row.Left)}
	if !strings.Contains(row.Right, "=") {
		cost.Cost = p.parseCount(field, row.Right)
		return cost
	}
	cost.Weights = map[string]float64{}
	for _, term := range splitWords[string](row.Right) {
		unit, number, _ := strings.Cut(term, "=")
		weight, err := strconv.ParseFloat(number, 64)
		if _, isDuplicate := cost.Weights[unit]; isDuplicate {
			p.addError(field, fmt.Errorf("%s is given twice", unit))
		} else if err != nil {
			p.addError(field, fmt.Errorf("%q is not a unit and a weight, such as input_tokens=2.5", term))
		}
		cost.Weights[unit] = weight
	}
	return cost
}

// splitWords splits text at commas and spaces. It returns nil for blank text.
func splitWords[T ~string](text string) (words []T) {
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		words = append(words, T(word))
	}
	return words
}

func joinWords[T ~string](words []T) string {
	texts := make([]string, len(words))
	for i, word := range words {
		texts[i] = string(word)
	}
	return strings.Join(texts, ", ")
}
