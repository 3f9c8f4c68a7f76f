package llm

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-limiter/weir/internal/jsonutil"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiterd/internal/jsonbody"
)

// ModelAttribute is the custom attribute that holds a request's model.
const ModelAttribute = "model"

const (
	// maxModelBytes holds a fine-tuned model's name or an ARN, and keeps prompts out of the attribute.
	maxModelBytes = 256
	// defaultOutputTokens is reserved for a request that sets no maximum: about two pages of text.
	defaultOutputTokens = 1024
	// maxCount bounds a request's numbers, so that their product stays below rule.MaxLimit.
	maxCount = 10_000_000
)

var (
	outputLimitFields = []string{"max_tokens", "max_completion_tokens", "max_output_tokens"}
	// controlFields are the fields that affect metering.
	controlFields = append([]string{"model", "stream", "stream_options", "n"}, outputLimitFields...)
)

// Call is one metered request. Its methods are called in the order of the request's life, by one goroutine.
type Call struct {
	api      API
	model    string
	isStream bool
	// hidesUsage is set if the proxy asked for the usage of a stream, and the client did not.
	hidesUsage bool
	estimate   tokenCounts
	// meter is nil until the upstream responds.
	meter meter
}

// ParseCall validates and reads the body of a request, in one pass. If the upstream needs another body, it returns that too.
func ParseCall(api API, content []byte) (call *Call, rewritten []byte, err *jsonbody.Error) {
	p := requestParser{fields: map[string]jsonutil.Member{}}
	if rest, err := jsonutil.ScanMembers(content, p.readValue, p.addMember); err != nil || !jsonutil.IsBlank(rest) {
		return nil, nil, cmp.Or(jsonbody.ValidateSyntax(content), jsonbody.NewFieldError("body", jsonutil.ErrNotObject.Error()))
	}
	call = &Call{api: api, model: p.parseModel(), isStream: p.parseFlag("stream")}
	call.estimate.uncachedInput = max(1, p.input.estimateTokens())
	if api != embeddingsAPI {
		call.estimate.output = p.estimateOutput()
	}
	if api == chatAPI && call.isStream && p.err == nil {
		rewritten = p.requestUsage(content)
		call.hidesUsage = rewritten != nil
	}
	if p.err != nil {
		return nil, nil, p.err
	}
	return call, rewritten, nil
}

// Describe adds the model, unless a source has set it, and the estimate.
func (c *Call) Describe(request *limiter.Request) {
	if !slices.ContainsFunc(request.Attributes, func(a limiter.Attribute) bool { return a.Name == ModelAttribute }) {
		request.Attributes = append(request.Attributes, limiter.Attribute{Name: ModelAttribute, Value: c.model})
	}
	request.Units = c.estimate.listUnits()
	request.IsEstimate = true
}

// requestParser keeps the first error. It rejects what upstreams might read differently, such as "stream":"true".
type requestParser struct {
	fields map[string]jsonutil.Member
	input  textSize
	err    *jsonbody.Error
}

func (p *requestParser) fail(field, problem string) {
	p.err = cmp.Or(p.err, jsonbody.NewFieldError(field, problem))
}

// findControlField returns the index in controlFields of name in any letter case, or -1.
func findControlField(name string) int {
	return slices.IndexFunc(controlFields, func(field string) bool { return strings.EqualFold(field, name) })
}

// readValue counts every field but the control fields as input.
func (p *requestParser) readValue(name string, decoder *jsontext.Decoder) error {
	if findControlField(name) >= 0 {
		return jsonutil.SkipValue(name, decoder)
	}
	return p.input.readValue(name, decoder)
}

func (p *requestParser) addMember(member jsonutil.Member) {
	index := findControlField(member.Name)
	if index < 0 {
		return
	}
	name := controlFields[index]
	if _, isRepeated := p.fields[name]; isRepeated || name != member.Name {
		p.fail(name, "must be given at most once, in lower case")
	}
	p.fields[name] = member
}

// getValue returns nil for a field that is absent or null.
func (p *requestParser) getValue(name string) jsontext.Value {
	if value := p.fields[name].Value; value.Kind() != 'n' {
		return value
	}
	return nil
}

// parseModel requires a model, because a rule that counts per model would skip a request without one.
func (p *requestParser) parseModel() string {
	value := p.getValue("model")
	model := strings.TrimSpace(jsonutil.FormatScalar(value))
	if value.Kind() != '"' || model == "" || len(model) > maxModelBytes {
		p.fail("model", fmt.Sprintf("must be a string of 1 to %d bytes", maxModelBytes))
	}
	return model
}

func (p *requestParser) parseFlag(name string) bool {
	value := p.getValue(name)
	if value != nil && value.Kind() != 't' && value.Kind() != 'f' {
		p.fail(name, "must be true or false")
	}
	return value.Kind() == 't'
}

// parseCount returns 0 for an absent or negative number, which some servers take as no maximum.
func (p *requestParser) parseCount(name string) int64 {
	value := p.getValue(name)
	if value != nil && value.Kind() != '0' {
		p.fail(name, "must be a number")
		return 0
	}
	count, _ := strconv.ParseFloat(string(value), 64) // 0 if absent, and an infinity if out of range
	return int64(math.Ceil(min(max(count, 0), maxCount)))
}

func (p *requestParser) estimateOutput() int64 {
	var limit int64
	for _, name := range outputLimitFields {
		limit = max(limit, p.parseCount(name))
	}
	return cmp.Or(limit, defaultOutputTokens) * max(1, p.parseCount("n"))
}

// requestUsage returns content with stream_options.include_usage set, or nil if the client has set it.
// Every other byte stays as it was.
func (p *requestParser) requestUsage(content []byte) []byte {
	const name = "stream_options"
	member, isPresent := p.fields[name]
	if !isPresent {
		end := bytes.LastIndexByte(content, '}')
		return slices.Concat(content[:end], []byte(`,"`+name+`":{"include_usage":true}`), content[end:])
	}
	var options map[string]jsontext.Value
	if json.Unmarshal(member.Value, &options) != nil {
		p.fail(name, "must be an object without repeated fields")
		return nil
	}
	for option := range options {
		if option != strings.ToLower(option) {
			p.fail(name, "must have fields in lower case")
		}
	}
	if options["include_usage"].Kind() == 't' {
		return nil
	}
	if options == nil {
		options = map[string]jsontext.Value{}
	}
	options["include_usage"] = jsontext.Value("true")
	encoded, _ := json.Marshal(options, json.Deterministic(true)) // it was decoded from JSON
	return member.ReplaceIn(content, encoded)
}
