// Package affinity sends each key to the same few workers. A key that reaches k workers of a large
// fleet is decided as locally as in a fleet of k: set their --reach to k.
package affinity

import (
	"slices"

	"github.com/weir-limiter/weir/rule"
)

// Picker chooses workers by rendezvous hashing: when one joins or leaves, only its own keys move.
// It is immutable, and every process given the same workers picks the same.
type Picker struct {
	workers []string
	seeds   []uint64
}

// hasher has the zero secret, because clients must agree without sharing a secret.
var hasher rule.Secret

// New returns a picker over workers, in any order.
func New(workers []string) *Picker {
	p := &Picker{workers: slices.Compact(slices.Sorted(slices.Values(workers)))}
	for _, worker := range p.workers {
		p.seeds = append(p.seeds, hasher.Digest(worker).Hi)
	}
	return p
}

// Pick returns up to reach workers for key, the preferred one first.
func (p *Picker) Pick(key string, reach int) []string {
	reach = min(max(reach, 0), len(p.workers))
	picked := make([]string, 0, reach+1)
	scores := make([]uint64, 0, reach+1)
	hash := hasher.Digest(key).Hi
	for i, seed := range p.seeds {
		score := mixBits(hash ^ seed)
		if index, _ := slices.BinarySearch(scores, score); index < reach {
			picked = slices.Insert(picked, index, p.workers[i])
			scores = slices.Insert(scores, index, score)
			picked = picked[:min(len(picked), reach)]
			scores = scores[:min(len(scores), reach)]
		}
	}
	return picked
}

// mixBits must not change: clients of different versions have to pick the same workers.
func mixBits(x uint64) uint64 {
	const goldenRatio = 0x9e3779b97f4a7c15 // 2^64 / φ: odd, so the multiplication is a bijection
	x = (x ^ x>>32) * goldenRatio
	x = (x ^ x>>29) * goldenRatio
	return x ^ x>>32
}
