package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/alecthomas/kong"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/rulefile"
	"github.com/weir-limiter/weir/server/model"
)

type outputFlags struct {
	JSON bool `help:"Print JSON, for scripts."`
}

// printResult prints value as JSON, or else the table that writeRows produces with [printRow].
func (o outputFlags) printResult(k *kong.Context, value any, writeRows func(io.Writer)) error {
	if o.JSON {
		return printJSON(k.Stdout, value)
	}
	table := tabwriter.NewWriter(k.Stdout, 0, 0, 2, ' ', 0)
	writeRows(table)
	return table.Flush()
}

// printRuleFile omits empty override lists, because applying one would delete the overrides added since.
func (o outputFlags) printRuleFile(k *kong.Context, rules []rule.Rule) error {
	for i := range rules {
		if len(rules[i].Overrides) == 0 {
			rules[i].Overrides = nil
		}
	}
	if o.JSON {
		return printJSON(k.Stdout, model.RuleList{Rules: rules})
	}
	text, err := rulefile.Marshal(rules)
	if err != nil {
		return err
	}
	_, err = k.Stdout.Write(text)
	return err
}

func printJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func printRow(w io.Writer, cells ...string) {
	for i, cell := range cells {
		cells[i] = sanitizeTerminalText(cell)
	}
	fmt.Fprintln(w, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}

// sanitizeTerminalText replaces control characters, so that untrusted text cannot move the cursor or forge a line.
func sanitizeTerminalText(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsGraphic(r) && !unicode.Is(unicode.Join_Control, r): // emoji and Persian words contain joiners
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// truncateCell limits text to 80 characters, the width of a default terminal.
func truncateCell(text string) string {
	if prefix := fmt.Sprintf("%.80s", text); prefix != text {
		return prefix + "…"
	}
	return text
}

func formatCount(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}

func formatSeconds(seconds int64) string { return (time.Duration(seconds) * time.Second).String() }

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }
