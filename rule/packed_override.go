package rule

import (
	"encoding/binary"
	"encoding/json/jsontext"
	"iter"
	"slices"
	"time"

	"github.com/go-faster/jx"
)

// PackedOverride is an immutable [Override] in one string. A typical one takes 48 bytes, where the map of a [Match]
// takes over 400. Two are == if their overrides are [Override.Equal]. The encoding is never stored or sent.
type PackedOverride struct {
	// data has the limit, the burst, the expiry in seconds and nanoseconds, and the reason. Then, for each attribute in
	// ascending order, it has the name, the number of values and the values. A number is a varint, and a string
	// follows its length.
	data string
}

// zeroTimeSeconds is subtracted from an expiry, so that the zero time takes one byte.
var zeroTimeSeconds = time.Time{}.Unix()

// Pack returns the packed form of o, which need not be normalized.
func (o Override) Pack() PackedOverride {
	data := make([]byte, 0, 128) // most overrides fit, and so stay on the stack
	data = binary.AppendVarint(data, o.Limit)
	data = binary.AppendVarint(data, o.Burst)
	data = binary.AppendVarint(data, o.Expires.Unix()-zeroTimeSeconds)
	data = binary.AppendVarint(data, int64(o.Expires.Nanosecond()))
	data = appendPackedString(data, o.Reason)
	return PackedOverride{string(appendPackedMatch(data, o.Match))}
}

func appendPackedString(data []byte, text string) []byte {
	return append(binary.AppendVarint(data, int64(len(text))), text...)
}

func appendPackedMatch(data []byte, m Match) []byte {
	for _, name := range m.sortedNames() {
		data = appendPackedString(data, name)
		data = binary.AppendVarint(data, int64(len(m[name])))
		for _, value := range m[name] {
			data = appendPackedString(data, value)
		}
	}
	return data
}

// packedReader is the unread part of PackedOverride.data.
type packedReader string

func (r *packedReader) readNumber() int64 {
	number, size := binary.Varint([]byte(*r))
	*r = (*r)[size:]
	return number
}

func (r *packedReader) readString() string {
	length := r.readNumber()
	text := string((*r)[:length])
	*r = (*r)[length:]
	return text
}

// readCondition reads one attribute of the match, and appends its values to buffer[:0].
func (r *packedReader) readCondition(buffer Values) (name string, values Values) {
	name = r.readString()
	values = buffer[:0]
	for range r.readNumber() {
		values = append(values, r.readString())
	}
	return name, values
}

// split returns the override without its match, and a reader of the match.
func (p PackedOverride) split() (o Override, match packedReader) {
	r := packedReader(p.data)
	o.Limit = r.readNumber()
	o.Burst = r.readNumber()
	seconds := r.readNumber()
	nanoseconds := r.readNumber()
	o.Expires = time.Unix(seconds+zeroTimeSeconds, nanoseconds).UTC()
	o.Reason = r.readString()
	return o, r
}

// Unpack returns the override, with its expiry in UTC. Its strings share the memory of p.
func (p PackedOverride) Unpack() Override {
	o, match := p.split()
	o.Match = Match{}
	for match != "" {
		name, values := match.readCondition(nil)
		o.Match[name] = values
	}
	return o
}

// UnpackWithoutMatch is [PackedOverride.Unpack] with a nil Match. It does not allocate.
func (p PackedOverride) UnpackWithoutMatch() Override {
	o, _ := p.split()
	return o
}

// Attributes iterates over the names in the match, in ascending order.
func (p PackedOverride) Attributes() iter.Seq[string] {
	return func(yield func(string) bool) {
		var buffer [1]string
		for _, match := p.split(); match != ""; {
			if name, _ := match.readCondition(buffer[:]); !yield(name) {
				return
			}
		}
	}
}

// GetMatchKey returns binary text that identifies the match as [Match.String] does. It allocates only for an
// attribute with several values.
func (p PackedOverride) GetMatchKey() string {
	_, match := p.split()
	var buffer [1]string
	for rest := match; rest != ""; {
		if _, values := rest.readCondition(buffer[:]); !slices.IsSorted(values) {
			sorted := p.Unpack().Match
			for _, values := range sorted {
				slices.Sort(values)
			}
			return string(appendPackedMatch(nil, sorted))
		}
	}
	return string(match)
}

// maxCachedConditions holds the patterns that a long list repeats, such as a few endpoints, and bounds the cache of a
// list in which each override has its own.
const maxCachedConditions = 1024

// NewOverrideCompiler returns [Rule.CompileMatch] for the matches of packed overrides. Its results share the memory of
// repeated patterns. It is not safe for concurrent use.
func (r *Rule) NewOverrideCompiler() func(PackedOverride) Matcher {
	cache := map[packedReader]condition{}
	return func(p PackedOverride) (matcher Matcher) {
		var buffer [1]string
		for _, match := p.split(); match != ""; {
			text := match
			name, values := match.readCondition(buffer[:])
			text = text[:len(text)-len(match)]
			c, isCached := cache[text]
			if !isCached {
				c = r.compileCondition(name, values)
			}
			if c.alternatives != nil && len(cache) < maxCachedConditions {
				cache[text] = c
			}
			matcher = append(matcher, c)
		}
		return matcher
	}
}

// UnmarshalJSON reads an override as [Override.UnmarshalJSON] does.
func (p *PackedOverride) UnmarshalJSON(data []byte) error {
	return readJSON(data, p, readPackedOverride)
}

func readPackedOverride(r *jsonReader) PackedOverride { return readOverride(r).Pack() }

// MarshalJSONTo writes the JSON of the override without unpacking it, since a server sends and a worker saves
// up to a million at once. A property test holds it equal to the JSON of [Override].
func (p PackedOverride) MarshalJSONTo(out *jsontext.Encoder) error {
	o, match := p.split()
	e := jx.GetEncoder()
	defer jx.PutEncoder(e)
	e.ObjStart()
	e.Field("match", match.encodeJSON)
	e.FieldStart("limit")
	e.Int64(o.Limit)
	if o.Burst != 0 {
		e.FieldStart("burst")
		e.Int64(o.Burst)
	}
	if !o.Expires.IsZero() {
		e.FieldStart("expires")
		e.Str(o.Expires.Format(time.RFC3339Nano))
	}
	if o.Reason != "" {
		e.FieldStart("reason")
		e.Str(o.Reason)
	}
	e.ObjEnd()
	return out.WriteValue(e.Bytes())
}

// encodeJSON consumes a match.
func (r *packedReader) encodeJSON(e *jx.Encoder) {
	var buffer [1]string
	e.ObjStart()
	for *r != "" {
		name, values := r.readCondition(buffer[:])
		e.FieldStart(name)
		if len(values) == 1 {
			e.Str(values[0])
			continue
		}
		e.ArrStart()
		for _, value := range values {
			e.Str(value)
		}
		e.ArrEnd()
	}
	e.ObjEnd()
}
