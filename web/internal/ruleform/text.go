package ruleform

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-limiter/weir/rule"
)

// splitUnquoted splits text at each separator that is outside double quotes.
func splitUnquoted(text string, separator byte) []string {
	var parts []string
	start := 0
	quoted := false
	for i := 0; i < len(text); i++ {
		switch {
		case quoted && text[i] == '\\':
			i++
		case text[i] == '"':
			quoted = !quoted
		case !quoted && text[i] == separator:
			parts = append(parts, text[start:i])
			start = i + 1
		}
	}
	return append(parts, text[start:])
}

// quote is the inverse of unquote. It adds double quotes only if value needs them.
func quote(value string) string {
	quoted := strconv.Quote(value)
	if value == "" || value == noAttributes || value != strings.TrimSpace(value) || strings.ContainsAny(value, ",;=") || len(quoted) != len(value)+2 {
		return quoted
	}
	return value
}

func unquote(text string) (string, error) {
	text = strings.TrimSpace(text)
	if !strings.ContainsAny(text, `"=`) {
		return text, nil
	}
	value, err := strconv.Unquote(text)
	if err != nil || text[0] != '"' {
		return "", errors.New(`put a value that contains , ; = or " in double quotes, and a semicolon between conditions`)
	}
	return value, nil
}

func formatList(values []string) string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = quote(value)
	}
	return strings.Join(quoted, ", ")
}

func parseList(text string) ([]string, error) {
	var values []string
	for _, part := range splitUnquoted(text, ',') {
		if strings.TrimSpace(part) == "" {
			continue
		}
		value, err := unquote(part)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

// anyRequest represents the empty match. A blank row cannot, because blank rows are dropped.
const anyRequest = "*"

// FormatMatch formats a match on one line: endpoint=/a, /b; tier=free.
func FormatMatch(match rule.Match) string {
	if len(match) == 0 {
		return anyRequest
	}
	var conditions []string
	for _, attribute := range slices.Sorted(maps.Keys(match)) {
		conditions = append(conditions, quote(attribute)+"="+formatList(match[attribute]))
	}
	return strings.Join(conditions, "; ")
}

// ParseMatch is the inverse of [FormatMatch].
func ParseMatch(text string) (rule.Match, error) {
	match := rule.Match{}
	if strings.TrimSpace(text) == anyRequest {
		return match, nil
	}
	for _, condition := range splitUnquoted(strings.TrimRight(text, "; "), ';') {
		sides := splitUnquoted(condition, '=')
		if len(sides) != 2 {
			return nil, errors.New("write attribute=value, with a semicolon between conditions: tenant=acme; method=GET, POST")
		}
		if err := addCondition(match, sides[0], sides[1]); err != nil {
			return nil, err
		}
	}
	return match, nil
}

func addCondition(match rule.Match, name, list string) error {
	attribute, nameErr := unquote(name)
	values, listErr := parseList(list)
	switch {
	case nameErr != nil:
		return nameErr
	case listErr != nil:
		return listErr
	case attribute == "":
		return errors.New("name the attribute, such as tenant or endpoint")
	case len(values) == 0:
		return fmt.Errorf(`give %s a value, or "" for requests without one`, attribute)
	case match[attribute] != nil:
		return fmt.Errorf("%s is given twice: list its values once, with commas between them", attribute)
	}
	match[attribute] = values
	return nil
}

var groupedDigits = regexp.MustCompile(`^[1-9]\d{0,2}([,_ ]\d{3})+$`)

// ParseCount parses an integer, with optional thousands separators.
func ParseCount(text string) (int64, error) {
	text = strings.TrimSpace(text)
	if groupedDigits.MatchString(text) {
		text = strings.NewReplacer(",", "", "_", "", " ", "").Replace(text)
	}
	count, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, errors.New("expected an integer, such as 1000")
	}
	return count, nil
}

// NormalizeNewlines reverts the CRLF line endings with which browsers submit a textarea.
func NormalizeNewlines(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }
