package llm

import (
	"github.com/weir-limiter/weir/limiter"
)

// tokenCounts are the tokens of a call. The three kinds of input don't overlap.
type tokenCounts struct{ uncachedInput, cacheRead, cacheWrite, output int64 }

func (c tokenCounts) sumInput() int64 { return c.uncachedInput + c.cacheRead + c.cacheWrite }

func (c tokenCounts) listUnits() limiter.Units {
	return limiter.Units{
		{Name: "tokens", Amount: c.sumInput() + c.output},
		{Name: "input_tokens", Amount: c.sumInput()},
		{Name: "output_tokens", Amount: c.output},
		{Name: "uncached_input_tokens", Amount: c.uncachedInput},
		{Name: "cache_read_tokens", Amount: c.cacheRead},
		{Name: "cache_write_tokens", Amount: c.cacheWrite},
	}
}

// ListUnitNames returns the units that a metered call has.
func ListUnitNames() (names []string) {
	for _, unit := range (tokenCounts{}).listUnits() {
		names = append(names, unit.Name)
	}
	return names
}

// usage is the object of that name in every API. An unsigned 32-bit count keeps every sum in range.
type usage struct {
	// Chat completions and embeddings.
	PromptTokens     uint32       `json:"prompt_tokens"`
	CompletionTokens uint32       `json:"completion_tokens"`
	PromptDetails    inputDetails `json:"prompt_tokens_details"`
	// Responses and messages.
	InputTokens  uint32       `json:"input_tokens"`
	OutputTokens uint32       `json:"output_tokens"`
	InputDetails inputDetails `json:"input_tokens_details"`
	// Only messages, whose input_tokens excludes these.
	CacheReadTokens  uint32 `json:"cache_read_input_tokens"`
	CacheWriteTokens uint32 `json:"cache_creation_input_tokens"`
	// Iterations of Type compaction are not included in the other counts.
	Iterations []usage `json:"iterations"`
	Type       string  `json:"type"`
}

// inputDetails are parts of OpenAI's input tokens.
type inputDetails struct {
	CachedTokens     uint32 `json:"cached_tokens"`
	CacheWriteTokens uint32 `json:"cache_write_tokens"`
}

func (u *usage) countTokens(api API) tokenCounts {
	input := int64(max(u.PromptTokens, u.InputTokens))
	counts := tokenCounts{output: int64(max(u.CompletionTokens, u.OutputTokens))}
	if api != messagesAPI {
		counts.cacheRead = min(input, int64(max(u.PromptDetails.CachedTokens, u.InputDetails.CachedTokens)))
		counts.cacheWrite = min(input-counts.cacheRead, int64(max(u.PromptDetails.CacheWriteTokens, u.InputDetails.CacheWriteTokens)))
		counts.uncachedInput = input - counts.cacheRead - counts.cacheWrite
		return counts
	}
	counts.uncachedInput = input
	counts.cacheRead = int64(u.CacheReadTokens)
	counts.cacheWrite = int64(u.CacheWriteTokens)
	for _, iteration := range u.Iterations {
		if iteration.Type == "compaction" {
			counts.uncachedInput += int64(iteration.InputTokens)
			counts.cacheRead += int64(iteration.CacheReadTokens)
			counts.cacheWrite += int64(iteration.CacheWriteTokens)
			counts.output += int64(iteration.OutputTokens)
		}
	}
	return counts
}
