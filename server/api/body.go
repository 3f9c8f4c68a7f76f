package api

import (
	"bytes"
	"cmp"
	"context"
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/auth"
)

const byteOrderMark = "\uFEFF"

// JSONBody is a request body that is decoded as JSON regardless of its Content-Type. It and the other embedded
// input types are exported because huma skips unexported fields.
type JSONBody struct{ RawBody []byte }

// bytes returns the body without the byte order mark that some editors write.
func (b JSONBody) bytes() []byte { return bytes.TrimPrefix(b.RawBody, []byte(byteOrderMark)) }

// decode unmarshals the body into target, and rejects unknown and duplicate fields. null keeps a field's value.
func (b JSONBody) decode(target any) error {
	err := json.Unmarshal(b.bytes(), target, json.RejectUnknownMembers(true), jsonv1.MergeWithLegacySemantics(true))
	if syntaxErr, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(err, jsontext.ErrDuplicateName) {
			return newProblem(http.StatusBadRequest, "%s: given twice: keep one", formatFieldPath(syntaxErr.JSONPointer))
		}
		line := 1 + bytes.Count(b.bytes()[:syntaxErr.ByteOffset], []byte("\n"))
		return newProblem(http.StatusBadRequest, "not valid JSON at line %d: %.300s", line, syntaxErr.Err)
	}
	semanticErr, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err
	}
	field := formatFieldPath(semanticErr.JSONPointer)
	switch {
	case semanticErr.JSONPointer == "":
		return newProblem(http.StatusBadRequest, "the body must be a JSON object")
	case errors.Is(err, json.ErrUnknownName):
		return newProblem(http.StatusBadRequest, "%s: unknown field", field)
	case semanticErr.GoType == reflect.TypeFor[time.Time]():
		return rule.FieldErrorf(field, "give a time with its zone, such as 2031-01-31T18:00:00Z")
	}
	return rule.FieldErrorf(field, "%s is not valid here", cmp.Or(jsonKindNames[semanticErr.JSONKind], "this value"))
}

var jsonKindNames = map[jsontext.Kind]string{
	jsontext.KindString:      "a string",
	jsontext.KindNumber:      "this number",
	jsontext.KindTrue:        "true",
	jsontext.KindFalse:       "false",
	jsontext.KindBeginArray:  "an array",
	jsontext.KindBeginObject: "an object",
}

func formatFieldPath(pointer jsontext.Pointer) string {
	return fmt.Sprintf("%.300s", strings.Join(slices.Collect(pointer.Tokens()), "."))
}

// withDecodedBody adapts a service method whose only input is the request body.
func withDecodedBody[In, Out any](method func(context.Context, auth.Principal, In) (Out, error)) operationFunc[JSONBody, response[Out]] {
	return func(ctx context.Context, principal auth.Principal, body *JSONBody) (*response[Out], error) {
		var in In
		if err := body.decode(&in); err != nil {
			return nil, err
		}
		return respond(method(ctx, principal, in))
	}
}
