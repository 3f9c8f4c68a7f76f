package wire

import (
	"encoding/json/jsontext"
	"encoding/json/v2"

	"github.com/go-faster/jx"

	"github.com/weir-limiter/weir/internal/requestfield"
	"github.com/weir-limiter/weir/limiter"
)

// AppendCheck appends the body of POST /check for r, without KeyFingerprint and AdHoc.
// Invalid UTF-8 is written unchanged, so that two different keys stay different.
func AppendCheck(b []byte, r *limiter.Request) []byte {
	e := jx.GetEncoder()
	defer jx.PutEncoder(e)
	e.ObjStart()
	for i, field := range requestfield.List(r) {
		if *field != "" {
			e.FieldStart(requestfield.Names[i])
			e.Str(*field)
		}
	}
	if r.Cost != 0 {
		e.FieldStart("cost")
		e.Int64(r.Cost)
	}
	encodeUnits(e, r.Units)
	encodeFlag(e, "estimate", r.IsEstimate)
	encodeFlag(e, "peek", r.Peek)
	encodeFlag(e, "want_ticket", r.WantTicket)
	encodeFlag(e, "preflight", r.Preflight)
	if len(r.Attributes) > 0 {
		e.FieldStart("attributes")
		e.ObjStart()
		for _, attribute := range r.Attributes {
			e.FieldStart(attribute.Name)
			e.Str(attribute.Value)
		}
		e.ObjEnd()
	}
	e.ObjEnd()
	return append(b, e.Bytes()...)
}

func encodeFlag(e *jx.Encoder, name string, isSet bool) {
	if isSet {
		e.FieldStart(name)
		e.Bool(true)
	}
}

// marshal encodes a struct of strings and integers, which cannot fail: invalid UTF-8 is replaced.
func marshal(value any) []byte {
	body, _ := json.Marshal(value, jsontext.AllowInvalidUTF8(true), json.Deterministic(true))
	return body
}
