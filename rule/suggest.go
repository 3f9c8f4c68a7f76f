package rule

import (
	"fmt"
	"strings"
)

// SuggestName returns the hint for an unknown word: `did you mean "x"?` if a known word is similar, else the list of
// known words.
func SuggestName[T ~string](word string, known []T) string {
	if near, found := findNearest(word, known); found {
		return fmt.Sprintf("did you mean %q?", near)
	}
	return "use " + joinWords(known, "or")
}

// findNearest returns the known word of which word is most likely a typo.
func findNearest[T ~string](word string, known []T) (near T, found bool) {
	if len(word) > MaxNameBytes {
		return near, false
	}
	word = foldName(word)
	// One edit is tolerated per four bytes, and at most two, so that short names do not all resemble each other.
	best := min(len(word)/4, 2) + 1
	for _, candidate := range known {
		if distance := computeEditDistance(word, foldName(string(candidate))); distance < best {
			near, found = candidate, true
			best = distance
		}
	}
	return near, found
}

var wordSeparators = strings.NewReplacer("_", "", "-", "", " ", "")

// foldName removes letter case and separators, so that TokenBucket and token-bucket equal token_bucket.
func foldName(word string) string {
	return wordSeparators.Replace(strings.ToLower(strings.TrimSpace(word)))
}

// computeEditDistance counts the insertions, deletions, substitutions and adjacent transpositions that turn a into b.
func computeEditDistance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, previous, row = previous, row, older
		row[0] = i + 1
		for j := range len(b) {
			row[j+1] = min(row[j], previous[j+1], previous[j]) + 1
			if a[i] == b[j] {
				row[j+1] = previous[j]
			} else if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}

// joinWords formats "a, b or c".
func joinWords[T ~string](words []T, conjunction string) string {
	var text strings.Builder
	for i, word := range words {
		if i > 0 && i == len(words)-1 {
			text.WriteString(" " + conjunction + " ")
		} else if i > 0 {
			text.WriteString(", ")
		}
		text.WriteString(string(word))
	}
	return text.String()
}
