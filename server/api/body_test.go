package api

import (
	"errors"
	"testing"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

func FuzzDecode_ReportsClientError(f *testing.F) {
	for _, body := range []string{
		`{"keys":[{"key":"k","tenant":"a","expires":"2031-01-31T18:00:00Z"}],"delete":["b"]}`, `{"limit":1,"limit":2}`, "\uFEFF{\n", `[]`, ``,
	} {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, target := range []any{&model.KeyBatch{}, &model.TenantBatch{}, &model.OverrideChange{}, &model.NewToken{}} {
			err := JSONBody{body}.decode(target)
			_, isFieldError := errors.AsType[rule.FieldErrors](err)
			_, hasStatus := errors.AsType[huma.StatusError](err)
			if err != nil && !isFieldError && !hasStatus {
				t.Errorf("decoding %q as %T: error = %#v, expected one that is reported as 400 or 422", body, target, err)
			}
		}
	})
}
