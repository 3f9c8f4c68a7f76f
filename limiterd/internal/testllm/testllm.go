// Package testllm is an upstream for tests that has OpenAI's and Anthropic's APIs, and records what it bills.
package testllm

import (
	"bytes"
	"encoding/json/v2"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
)

const (
	// OutputTokens is the length of every completion. Each token is one Word, and one event of a stream.
	OutputTokens = 5
	Word         = "abc "
	// CachedTokens of every call's input are read from the cache.
	CachedTokens = 3
	// HoldPrompt makes a stream stop after its second word, until the client disconnects.
	HoldPrompt = "hold the stream"
)

// Bill is a number of tokens.
type Bill struct{ Input, Output int64 }

// Upstream is the handler. The zero value is ready.
type Upstream struct {
	mu    sync.Mutex
	bills map[string]Bill
}

// ListBills returns the total of each X-Tenant, without the held streams.
func (u *Upstream) ListBills() map[string]Bill {
	u.mu.Lock()
	defer u.mu.Unlock()
	return maps.Clone(u.bills)
}

func (u *Upstream) addBill(tenant string, bill Bill) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.bills == nil {
		u.bills = map[string]Bill{}
	}
	total := u.bills[tenant]
	u.bills[tenant] = Bill{total.Input + bill.Input, total.Output + bill.Output}
}

type object = map[string]any

type call struct {
	Model         string `json:"model"`
	Stream        bool   `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`

	w      http.ResponseWriter
	r      *http.Request
	bill   Bill
	isHeld bool
}

func (u *Upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	c := call{w: w, r: r, isHeld: bytes.Contains(body, []byte(HoldPrompt))}
	respond := map[string]func(){
		"/v1/chat/completions": c.writeChat, "/v1/responses": c.writeResponse, "/v1/embeddings": c.writeEmbeddings, "/v1/messages": c.writeMessage,
	}[r.URL.Path]
	if respond == nil || json.Unmarshal(body, &c) != nil {
		http.Error(w, "unknown path or malformed body", http.StatusBadRequest)
		return
	}
	c.bill = Bill{Input: int64(len(body)), Output: OutputTokens} // unlike any estimate
	if r.URL.Path == "/v1/embeddings" {
		c.bill.Output = 0
	}
	if !c.isHeld {
		u.addBill(r.Header.Get("X-Tenant"), c.bill)
	}
	w.Header().Set("Content-Type", "application/json")
	if c.Stream {
		w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	}
	respond()
}

func (c *call) writeJSON(value object) { _ = json.MarshalWrite(c.w, value, json.Deterministic(true)) }

// writeEvent names the event after its type, if it has one.
func (c *call) writeEvent(event object) {
	if name, isNamed := event["type"]; isNamed {
		fmt.Fprintf(c.w, "event: %s\n", name)
	}
	fmt.Fprint(c.w, "data: ")
	c.writeJSON(event)
	fmt.Fprint(c.w, "\n\n")
	_ = http.NewResponseController(c.w).Flush()
}

func (c *call) writeWords(event object) {
	for i := range OutputTokens {
		if c.isHeld && i == 2 {
			<-c.r.Context().Done()
			panic(http.ErrAbortHandler)
		}
		c.writeEvent(event)
	}
}

var text = strings.Repeat(Word, OutputTokens)

func (c *call) writeChat() {
	usage := object{
		"prompt_tokens": c.bill.Input, "completion_tokens": c.bill.Output, "total_tokens": c.bill.Input + c.bill.Output,
		"prompt_tokens_details": object{"cached_tokens": CachedTokens},
	}
	if !c.Stream {
		choice := object{"index": 0, "message": object{"role": "assistant", "content": text}, "finish_reason": "stop"}
		c.writeJSON(object{"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": c.Model, "choices": []object{choice}, "usage": usage})
		return
	}
	newChunk := func(choices ...object) object {
		chunk := object{"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": c.Model, "choices": choices}
		if c.StreamOptions.IncludeUsage {
			chunk["usage"] = nil
		}
		return chunk
	}
	c.writeEvent(newChunk(object{"index": 0, "delta": object{"role": "assistant", "content": ""}, "finish_reason": nil}))
	c.writeWords(newChunk(object{"index": 0, "delta": object{"content": Word}, "finish_reason": nil}))
	c.writeEvent(newChunk(object{"index": 0, "delta": object{}, "finish_reason": "stop"}))
	if c.StreamOptions.IncludeUsage {
		last := newChunk()
		last["usage"] = usage
		c.writeEvent(last)
	}
	fmt.Fprint(c.w, "data: [DONE]\n\n")
}

func (c *call) writeResponse() {
	message := object{"id": "msg_1", "type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": text, "annotations": []object{}}}}
	response := object{"id": "resp_1", "object": "response", "model": c.Model, "status": "completed", "output": []object{message}, "usage": object{
		"input_tokens": c.bill.Input, "output_tokens": c.bill.Output, "total_tokens": c.bill.Input + c.bill.Output,
		"input_tokens_details": object{"cached_tokens": CachedTokens}, "output_tokens_details": object{"reasoning_tokens": 0},
	}}
	if !c.Stream {
		c.writeJSON(response)
		return
	}
	c.writeEvent(object{"type": "response.created", "response": object{"id": "resp_1", "status": "in_progress", "output": []object{}, "usage": nil}})
	c.writeWords(object{"type": "response.output_text.delta", "item_id": "msg_1", "output_index": 0, "content_index": 0, "delta": Word})
	c.writeEvent(object{"type": "response.completed", "response": response})
}

func (c *call) writeEmbeddings() {
	const floatOne = "AACAPw==" // base64, which the official client asks for
	c.writeJSON(object{
		"object": "list", "model": c.Model, "data": []object{{"object": "embedding", "index": 0, "embedding": floatOne}},
		"usage": object{"prompt_tokens": c.bill.Input, "total_tokens": c.bill.Input},
	})
}

func (c *call) writeMessage() {
	usage := object{
		"input_tokens": c.bill.Input - CachedTokens, "cache_read_input_tokens": CachedTokens, "cache_creation_input_tokens": nil, "output_tokens": c.bill.Output,
	}
	message := object{"id": "msg_1", "type": "message", "role": "assistant", "model": c.Model, "content": []object{}, "usage": usage}
	if !c.Stream {
		message["content"] = []object{{"type": "text", "text": text}}
		message["stop_reason"] = "end_turn"
		c.writeJSON(message)
		return
	}
	usage["output_tokens"] = 1
	c.writeEvent(object{"type": "message_start", "message": message})
	c.writeEvent(object{"type": "content_block_start", "index": 0, "content_block": object{"type": "text", "text": ""}})
	c.writeEvent(object{"type": "ping"})
	c.writeWords(object{"type": "content_block_delta", "index": 0, "delta": object{"type": "text_delta", "text": Word}})
	c.writeEvent(object{"type": "content_block_stop", "index": 0})
	c.writeEvent(object{"type": "message_delta", "delta": object{"stop_reason": "end_turn", "stop_sequence": nil}, "usage": object{"output_tokens": c.bill.Output}})
	c.writeEvent(object{"type": "message_stop"})
}
