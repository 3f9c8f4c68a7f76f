package rule

import "strings"

// glob is the literal text around the wildcards of a value.
type glob []string

func compileGlob(value string) glob { return strings.Split(value, "*") }

func (g glob) matches(text string) bool {
	if len(g) == 1 {
		return text == g[0]
	}
	text, found := strings.CutPrefix(text, g[0])
	for i := 1; found && i < len(g)-1; i++ {
		_, text, found = strings.Cut(text, g[i])
	}
	return found && strings.HasSuffix(text, g[len(g)-1])
}

// copyLiterals overwrites the bytes of target that the literals of g cover with those of spelling. The text matches
// g, spelling is g in another letter case, and target has the length of text.
func (g glob) copyLiterals(target []byte, text string, spelling glob) {
	offset := 0
	for i, literal := range g {
		if i == len(g)-1 {
			offset = len(text) - len(literal)
		} else {
			offset += strings.Index(text[offset:], literal)
		}
		offset += copy(target[offset:], spelling[i])
	}
}

// pathPattern is an endpoint with wildcards, as one glob per segment. A nil glob is "**".
type pathPattern []glob

func compilePathPattern(path string) pathPattern {
	var pattern pathPattern
	for segment := range strings.SplitSeq(path[1:], "/") {
		if segment == "**" {
			pattern = append(pattern, nil)
		} else {
			pattern = append(pattern, compileGlob(segment))
		}
	}
	return pattern
}

// match reports whether an interpreted path matches. If offsets is not nil, offsets[i] receives the offset of the
// segment that p[i] matched. Only the latest "**" backtracks, which bounds the work by len(p) × len(path).
func (p pathPattern) match(path string, offsets []int) bool {
	rest := path[1:]
	next := 0
	retryIndex, retryRest := -1, ""
	for rest != "" {
		if next < len(p) && p[next] == nil {
			next++
			if next == len(p) {
				return true
			}
			retryIndex, retryRest = next, rest
			continue
		}
		if next < len(p) {
			if after, isMatch := p[next].cutMatchingSegment(rest); isMatch {
				if offsets != nil {
					offsets[next] = len(path) - len(rest)
				}
				rest = after
				next++
				continue
			}
		}
		if retryIndex < 0 {
			return false
		}
		_, retryRest = cutSegment(retryRest)
		next, rest = retryIndex, retryRest
	}
	for next < len(p) && p[next] == nil {
		next++
	}
	return next == len(p)
}

// cutMatchingSegment reports whether g matches the first segment of path, and returns the segments after it.
func (g glob) cutMatchingSegment(path string) (rest string, isMatch bool) {
	if len(g) > 1 {
		segment, rest := cutSegment(path)
		return rest, g.matches(segment)
	}
	rest, isMatch = strings.CutPrefix(path, g[0]) // a literal needs no search for the segment's end
	if rest == "" {
		return "", isMatch
	}
	return rest[1:], isMatch && rest[0] == '/'
}

// cutSegment is strings.Cut at a slash. Segments are short, so an inlined loop is faster than a call to IndexByte.
func cutSegment(path string) (segment, rest string) {
	for i := range len(path) {
		if path[i] == '/' {
			return path[:i], path[i+1:]
		}
	}
	return path, ""
}
