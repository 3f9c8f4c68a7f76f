package web

import (
	"slices"
	"strings"

	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/web/internal/ruleform"
)

// maxMaskedKeyCandidates is the number of recent decisions that are searched for a second key with the same mask.
const maxMaskedKeyCandidates = 10_000

// resolveMaskedKey returns the fingerprint of the key that the console displays as maskedKey. It returns "" if
// maskedKey is not a masked key, or unless the recent decisions and the top lists contain exactly one such key.
func resolveMaskedKey(r request, maskedKey string) string {
	if !strings.Contains(maskedKey, ruleform.MaskEllipsis) {
		return ""
	}
	var fingerprints []string
	for _, sample := range r.fleet.ListDecisions(model.Filter{Key: maskedKey}, maxMaskedKeyCandidates).Decisions {
		fingerprints = append(fingerprints, sample.Request.KeyFingerprint)
	}
	for _, candidate := range timeRanges {
		top, _ := r.fleet.GetTop(r.Context(), candidate.length, "", topListRows) // A failed query only yields no candidates.
		for _, row := range top.Keys {
			if row.Name == maskedKey {
				fingerprints = append(fingerprints, row.Request.KeyFingerprint)
			}
		}
	}
	fingerprints = slices.Compact(fingerprints)
	if len(fingerprints) != 1 {
		return ""
	}
	return fingerprints[0]
}
