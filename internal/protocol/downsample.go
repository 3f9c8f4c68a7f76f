package protocol

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/internal/timeslice"
)

// sampleKind separates samples that must not represent each other. Refusals sort first.
type sampleKind int

const (
	kindRefused sampleKind = iota
	kindNearQuota
	kindPrimary
	kindSecondary
)

func classifySample(sample *Sample) sampleKind {
	switch {
	case sample.Outcome != Allowed:
		return kindRefused
	case sample.Quota && IsNearQuota(sample.Limit, sample.Remaining):
		return kindNearQuota
	case !sample.Secondary:
		return kindPrimary
	}
	return kindSecondary
}

// Downsample selects at most max(limit, 2) samples, and raises their weights to keep the total. Refusals get three
// quarters of the limit, and each rule gets an equal part whatever its traffic. It reorders samples. job may be nil.
func Downsample(job *timeslice.Job, samples []*Sample, limit int) []*Sample {
	limit = max(limit, 2)
	if len(samples) <= limit {
		return samples
	}
	slices.SortFunc(samples, func(a, b *Sample) int {
		job.Step()
		if order := compareGroups(a, b); order != 0 {
			return order
		}
		if order := strings.Compare(a.Request.Tenant, b.Request.Tenant); order != 0 {
			return order
		}
		return cmp.Compare(a.Counter, b.Counter)
	})
	refusalCount, _ := slices.BinarySearchFunc(samples, kindRefused+1, func(sample *Sample, kind sampleKind) int {
		return cmp.Compare(classifySample(sample), kind)
	})
	admissionCount := len(samples) - refusalCount
	kept := downsampleGroups(samples[:refusalCount], max(limit*3/4, limit-admissionCount))
	return append(kept, downsampleGroups(samples[refusalCount:], limit-len(kept))...)
}

// compareGroups orders samples by kind and rule. Samples that compare equal form a group.
func compareGroups(a, b *Sample) int {
	return cmp.Or(cmp.Compare(classifySample(a), classifySample(b)), strings.Compare(a.Rule, b.Rule))
}

// downsampleGroups divides limit between the groups of sorted by max-min fairness.
func downsampleGroups(sorted []*Sample, limit int) (kept []*Sample) {
	var groups [][]*Sample
	for start, end := 0, 1; start < len(sorted); end++ {
		if end == len(sorted) || compareGroups(sorted[start], sorted[end]) != 0 {
			groups = append(groups, sorted[start:end])
			start = end
		}
	}
	if len(groups) > limit {
		groups = [][]*Sample{sorted}
	}
	slices.SortFunc(groups, func(a, b []*Sample) int { return len(a) - len(b) })
	for i, group := range groups {
		kept = appendSystematicSample(kept, group, (limit-len(kept))/(len(groups)-i))
	}
	return kept
}

// appendSystematicSample selects up to limit samples of group, at equal steps of cumulative weight from a random
// offset. One subject's samples are adjacent, so its total weight is unbiased and off by less than one step.
func appendSystematicSample(kept, group []*Sample, limit int) []*Sample {
	if len(group) <= limit {
		return append(kept, group...)
	}
	var totalWeight float64
	for _, sample := range group {
		totalWeight += sample.Weight
	}
	step := totalWeight / float64(limit)
	weightToNextStep := step * rand.Float64()
	remainingSteps := limit
	for _, sample := range group {
		weightToNextStep -= sample.Weight
		stepCount := 0
		for weightToNextStep < 0 && stepCount < remainingSteps {
			weightToNextStep += step
			stepCount++
		}
		if stepCount > 0 {
			remainingSteps -= stepCount
			sample.Weight = step * float64(stepCount)
			kept = append(kept, sample)
		}
	}
	return kept
}
