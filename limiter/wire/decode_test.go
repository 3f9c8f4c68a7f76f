package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/limiter"
)

const fullCheck = `{"key":"k_123","tenant":"acme","user":"u1","ip":"203.0.113.9","tier":"free","endpoint":"\/v1\/search",
 "method":"GET","priority":"low","cost":3,"request_id":"r-77","attributes":{"model":"large"}}`

func TestParseCheck_ValidBodies(t *testing.T) {
	for body, expected := range map[string]limiter.Request{
		fullCheck: {
			Key: "k_123", Tenant: "acme", User: "u1", IP: "203.0.113.9", Tier: "free", Endpoint: "/v1/search", Method: "GET",
			Priority: "low", Cost: 3, RequestID: "r-77", Attributes: []limiter.Attribute{{Name: "model", Value: "large"}},
		},
		`{}`:                           {},
		"\ufeff {\"user\":\"é\"}\r\n":  {User: "é"},
		`{"preflight":true}`:           {Preflight: true},
		`{"cost":0}`:                   {Peek: true},
		`{"cost":20.0}`:                {Cost: 20},
		`{"cost":9223372036854775807}`: {Cost: 1<<63 - 1},
		`{"cost":null,"user":null,"attributes":null}`: {},
	} {
		if actual, err := ParseCheck([]byte(body)); err != nil || !reflect.DeepEqual(actual, expected) {
			t.Errorf("%s: actual %+v, %v; expected %+v", body, actual, err, expected)
		}
	}
}

func TestDecoder_ErrorNamesField(t *testing.T) {
	var attributes []string
	for i := range MaxAttributes + 1 {
		attributes = append(attributes, fmt.Sprintf(`"a%d":"x"`, i))
	}
	check := func(body string) error { _, err := ParseCheck([]byte(body)); return err }
	batch := func(body string) error { _, err := new(Decoder).DecodeBatch([]byte(body)); return err }
	for _, c := range []struct {
		err            error
		field, problem string
	}{
		{check(``), "body", "expected a JSON object"},
		{check(`tenant=acme`), "body", "not valid JSON"},
		{check(`[]`), "body", "not a JSON array"},
		{check(`null`), "body", "must be a JSON object"},
		{check(`{"tenant":"a"`), "body", "not valid JSON"},
		{check(`{"tenant":"a",}`), "body", "not valid JSON"},
		{check(`{}{}`), "body", "more after"},
		{check(`{} x`), "body", "more after"},
		{check(`{} "`), "body", "more after"},
		{check(`{"tennant":"a"}`), "tennant", "unknown field"},
		{check(`{"Tenant":"a"}`), "Tenant", "unknown field"},
		{check(`{"key_fingerprint":"fp:00"}`), "key_fingerprint", "unknown field"},
		{check(`{"tenant":7}`), "tenant", "must be a string"},
		{check(`{"tenant":"a","tenant":"b"}`), "tenant", "twice"},
		{check(`{"cost":-1}`), "cost", "whole number"},
		{check(`{"cost":1.5}`), "cost", "whole number"},
		{check(`{"cost":"1"}`), "cost", "whole number"},
		{check(`{"cost":9223372036854775808}`), "cost", "whole number"},
		{check(`{"key":"` + strings.Repeat("k", MaxValue+1) + `"}`), "key", "longer than"},
		{check(`{"attributes":{"model":1}}`), "attributes.model", "must be a string"},
		{check(`{"attributes":{"a":"1","a":"2"}}`), "attributes.a", "twice"},
		{check(`{"attributes":{` + strings.Join(attributes, ",") + `}}`), "attributes.a64", "more than 64"},
		{batch(`{"checks":[],"checks":[]}`), "checks", "twice"},
		{batch(`{}`), "checks", "missing"},
		{batch(`{"checks":{}}`), "checks", "a list"},
		{batch(`{"checks":[{},{"cost":-2}]}`), "checks[1].cost", "whole number"},
		{batch(`{"checks":[{},3]}`), "checks[1]", "a JSON object"},
		{batch(`{"checks":[],"together":"yes"}`), "together", "true or false"},
		{batch(`{"checks":[{}` + strings.Repeat(",{}", MaxBatch) + `]}`), "checks", "more than 1000"},
	} {
		actual, ok := errors.AsType[*limiter.RequestError](c.err)
		if !ok || actual.Field != c.field || !strings.Contains(actual.Problem, c.problem) {
			t.Errorf("actual %v; expected %s: …%s…", c.err, c.field, c.problem)
		}
	}
}

func TestDecodeBatch_AttributesStaySeparate(t *testing.T) {
	batch, err := new(Decoder).DecodeBatch([]byte(`{"checks":[{"attributes":{"a":"1"}},{},{"attributes":{"a":"2"}}],"together":true}`))
	expected := Batch{Together: true, Checks: []limiter.Request{
		{Attributes: []limiter.Attribute{{Name: "a", Value: "1"}}}, {}, {Attributes: []limiter.Attribute{{Name: "a", Value: "2"}}},
	}}
	if err != nil || !reflect.DeepEqual(batch, expected) {
		t.Errorf("batch = %+v, %v; expected %+v", batch, err, expected)
	}
}

func TestDecodeAndEncode_NoAllocations(t *testing.T) {
	var (
		decoder Decoder
		headers Headers
		request limiter.Request
		reply   []byte
	)
	check := []byte(fullCheck)
	batch := []byte(`{"checks":[` + fullCheck + `,` + fullCheck + `]}`)
	allocations := testing.AllocsPerRun(100, func() {
		_, err := decoder.DecodeBatch(batch)
		if err != nil || decoder.DecodeCheck(check, &request) != nil {
			t.Fatal("a valid body was refused")
		}
		reply = AppendDecision(reply[:0], &rejection)
		headers.Build(&rejection, RateLimitHeaders|IETFHeaders)
	})
	if allocations != 0 {
		t.Errorf("%v allocations, expected 0", allocations)
	}
}

// FuzzCheck verifies that an accepted body is valid JSON and survives a round trip.
func FuzzCheck(f *testing.F) {
	for _, seed := range []string{fullCheck, `{"cost":0}`, `{"cost":1e3}`, `{"user":"\ud83d"}`, `{"checks":[{}]}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		request, err := ParseCheck(body)
		if err != nil {
			expectRequestError(t, err)
			return
		}
		expectValidJSON(t, body)
		if decoded, err := ParseCheck(AppendCheck(nil, &request)); err != nil || !reflect.DeepEqual(decoded, request) {
			t.Errorf("%+v was decoded as %+v, %v", request, decoded, err)
		}
	})
}

func FuzzBatch(f *testing.F) {
	f.Add([]byte(`{"checks":[` + fullCheck + `,{}],"together":true}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		if _, err := new(Decoder).DecodeBatch(body); err != nil {
			expectRequestError(t, err)
		} else {
			expectValidJSON(t, body)
		}
	})
}

func expectRequestError(t *testing.T, err error) {
	t.Helper()
	if _, ok := errors.AsType[*limiter.RequestError](err); !ok {
		t.Errorf("%v names no field", err)
	}
}

func expectValidJSON(t *testing.T, body []byte) {
	t.Helper()
	if !json.Valid([]byte(strings.TrimPrefix(string(body), "\ufeff"))) {
		t.Errorf("%q was accepted, and is not JSON", body)
	}
}

func FuzzSettlement(f *testing.F) {
	f.Add([]byte(`{"ticket":"T","status":503,"cost":0}`))
	f.Add([]byte(`{"ticket":"T"}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		settlement, err := new(Decoder).DecodeSettlement(body)
		if err != nil {
			expectRequestError(t, err)
			return
		}
		expectValidJSON(t, body)
		if decoded, err := new(Decoder).DecodeSettlement(AppendSettlement(nil, settlement)); err != nil || decoded.Status != settlement.Status || !reflect.DeepEqual(decoded.Cost, settlement.Cost) {
			t.Errorf("%+v was decoded as %+v, %v", settlement, decoded, err)
		}
	})
}
