package web

import (
	"strings"
	"unicode/utf8"

	"github.com/weir-limiter/weir/web/internal/ui"
)

const (
	// maxTextBytes bounds displayed text. Percent-encoding can triple it in a notice cookie, which holds 4,096 bytes.
	maxTextBytes = 600
	// diffContextBytes is the unchanged text that is kept before a difference: about half a line.
	diffContextBytes = 40
)

// truncateText bounds text, so that a match with 100,000 values neither fills a page nor overflows a cookie.
func truncateText(text string) string {
	if len(text) <= maxTextBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxTextBytes], "") + "…"
}

// abbreviateChange shortens the two values of a changed field so that their difference remains visible.
func abbreviateChange(before, after string) (shortBefore, shortAfter string) {
	if max(len(before), len(after)) <= maxTextBytes {
		return before, after
	}
	shortBefore = elideSharedItems(before, after)
	shortAfter = elideSharedItems(after, before)
	if shortBefore == shortAfter { // Only the order of the items differs.
		shortBefore = before
		shortAfter = after
	}
	start := findContextStart(shortBefore, shortAfter)
	if start > 0 {
		shortBefore = "…" + shortBefore[start:]
		shortAfter = "…" + shortAfter[start:]
	}
	return truncateText(shortBefore), truncateText(shortAfter)
}

// elideSharedItems replaces each run of comma-separated items that other also contains with its length. The first
// item is kept, because it contains the attribute name.
func elideSharedItems(text, other string) string {
	isShared := map[string]bool{}
	for item := range strings.SplitSeq(other, ",") {
		isShared[item] = true
	}
	items := strings.Split(text, ",")
	kept := []string{items[0]}
	for start := 1; start < len(items); {
		end := start
		for end < len(items) && isShared[items[end]] {
			end++
		}
		if end-start > 1 {
			kept = append(kept, " … "+ui.FormatCount(end-start)+" unchanged … ")
			start = end
		} else {
			kept = append(kept, items[start])
			start++
		}
	}
	return strings.Join(kept, ",")
}

// findContextStart returns the byte offset from which a and b must be displayed for truncateText to keep their
// first difference.
func findContextStart(a, b string) int {
	prefixLength := 0
	for prefixLength < min(len(a), len(b)) && a[prefixLength] == b[prefixLength] {
		prefixLength++
	}
	if prefixLength <= maxTextBytes/2 {
		return 0
	}
	start := prefixLength - diffContextBytes
	for !utf8.RuneStart(a[start]) {
		start--
	}
	return start
}
