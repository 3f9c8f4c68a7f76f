package stats

import (
	"net/url"
	"slices"
	"strings"
	"time"
	"unsafe"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/timeslice"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

const (
	// maxBufferSamples and maxBufferBytes bound one stripe's buffer at 20 times what a status report carries,
	// with 512 bytes of text each. Admissions may fill only half, which reserves the rest for refusals.
	maxBufferSamples = 4096
	maxBufferBytes   = 2 << 20
	// maxSampleBytes is twice the request headers that nginx accepts by default. A larger request is only counted.
	maxSampleBytes = 16 << 10
	// maxSelectedBytes bounds the text of one status report's samples. Callers choose that text, and JSON
	// escaping can multiply it by six; a message over the size limit would end the connection.
	maxSelectedBytes = 256 << 10
)

// bufferedSample is a sample whose strings point into a [sampleBuffer].
type bufferedSample struct {
	sample    protocol.Sample
	key       string
	keyDigest rule.Digest
	per       []string
	byteCount int
}

// sampleBuffer holds one second's samples in memory that it reuses.
type sampleBuffer struct {
	entries    []bufferedSample
	attributes []rule.Attribute
	text       []byte
}

func (b *sampleBuffer) reset() {
	clear(b.text) // it contains raw keys
	b.text = b.text[:0]
	b.entries = b.entries[:0]
	b.attributes = b.attributes[:0]
}

// copyString returns a copy of value that is valid until the next reset.
func (b *sampleBuffer) copyString(value string) string {
	b.text = append(b.text, value...)
	return unsafe.String(unsafe.SliceData(b.text[len(b.text)-len(value):]), len(value))
}

func (b *sampleBuffer) hasCapacity(outcome protocol.Outcome) bool {
	if outcome == protocol.Allowed {
		return len(b.entries) < maxBufferSamples/2 && len(b.text) < maxBufferBytes/2
	}
	return len(b.entries) < maxBufferSamples && len(b.text) < maxBufferBytes
}

// add completes sample from event and from one rule's result, which is nil if no rule applied, and buffers it.
func (b *sampleBuffer) add(event *limiter.Event, result *limiter.Outcome, sample protocol.Sample) {
	if !b.hasCapacity(sample.Outcome) {
		return
	}
	if entry := b.copySample(event, result, sample); entry.byteCount <= maxSampleBytes {
		b.entries = append(b.entries, entry)
	}
}

// copySample completes sample, with strings that are valid until the next reset.
func (b *sampleBuffer) copySample(event *limiter.Event, result *limiter.Outcome, sample protocol.Sample) bufferedSample {
	textStart := len(b.text)
	entry := bufferedSample{key: b.copyString(event.Subject.Key), keyDigest: event.Subject.KeyDigest()}
	decision := event.Decision
	sample.At = time.Now()
	sample.Priority = decision.Priority
	sample.Degraded = decision.Degraded
	sample.Request = b.copyRequest(event)
	sample.RequestID = b.copyString(event.RequestID)
	if result != nil {
		sample.Rule = result.Rule.ID
		sample.Scope = result.Rule.Scope
		sample.Counter = result.Counter
		sample.Limit = result.Limit
		sample.Remaining = result.Remaining
		sample.Secondary = sample.Outcome == protocol.Allowed && sample.Rule != decision.Rule
		entry.per = result.Rule.Per
	}
	if sample.Outcome.Refused() {
		sample.RetryAfterSeconds = decision.RetryAfterSeconds()
	}
	entry.sample = sample
	entry.byteCount = len(b.text) - textStart
	return entry
}

func (b *sampleBuffer) copyRequest(event *limiter.Event) limiter.Request {
	subject := event.Subject
	firstAttribute := len(b.attributes)
	for _, attribute := range subject.Attributes() {
		b.attributes = append(b.attributes, rule.Attribute{Name: b.copyString(attribute.Name), Value: b.copyString(attribute.Value)})
	}
	return limiter.Request{
		Namespace:  b.copyString(subject.Namespace),
		Tenant:     b.copyString(subject.Tenant),
		User:       b.copyString(subject.User),
		IP:         b.copyString(subject.IP),
		Tier:       b.copyString(subject.Tier),
		Endpoint:   b.copyString(subject.Endpoint),
		Method:     b.copyString(subject.Method),
		Priority:   subject.Priority,
		Attributes: b.attributes[firstAttribute:],
		Cost:       event.Cost,
	}
}

// selectSamples downsamples the entries of buffers to at most limit, and returns copies that outlive them.
func selectSamples(buffers []*sampleBuffer, limit int) []protocol.Sample {
	var selected []*protocol.Sample
	entryBySample := map[*protocol.Sample]*bufferedSample{}
	job := timeslice.Start()
	for _, buffer := range buffers {
		for i := range buffer.entries {
			job.Step()
			entry := &buffer.entries[i]
			selected = append(selected, &entry.sample)
			entryBySample[&entry.sample] = entry
		}
	}
	countSelectedBytes := func() (byteCount int) {
		for _, sample := range selected {
			byteCount += entryBySample[sample].byteCount
		}
		return byteCount
	}
	selected = protocol.Downsample(&job, selected, limit)
	for countSelectedBytes() > maxSelectedBytes {
		selected = protocol.Downsample(&job, selected, len(selected)/2)
	}
	var samples []protocol.Sample
	for _, sample := range selected {
		job.Yield()
		samples = append(samples, entryBySample[sample].cloneSample())
	}
	return samples
}

// cloneSample returns a sample that owns its strings. It has no raw key, but is otherwise not redacted.
func (e *bufferedSample) cloneSample() protocol.Sample {
	sample := e.sample
	request := &sample.Request
	request.Attributes = slices.Clone(request.Attributes)
	fields := []*string{&sample.RequestID, &request.Namespace, &request.Tenant, &request.User, &request.IP, &request.Tier, &request.Endpoint, &request.Method}
	for i := range request.Attributes {
		fields = append(fields, &request.Attributes[i].Name, &request.Attributes[i].Value)
	}
	for _, field := range fields {
		*field = strings.Clone(*field)
	}
	if e.keyDigest != (rule.Digest{}) {
		request.KeyFingerprint = e.keyDigest.Fingerprint()
		sample.MaskedKey = rule.MaskKey(e.key)
	}
	values := make([]string, len(e.per))
	for i, attribute := range e.per {
		values[i] = sample.Value(attribute)
	}
	sample.Subject = strings.Join(values, protocol.SubjectSeparator)
	if strings.ContainsAny(request.Endpoint, "%?#") { // the path is decoded, and Explain decodes it again
		request.Endpoint = (&url.URL{Path: request.Endpoint}).EscapedPath()
	}
	return sample
}
