package jsonbody

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

const jsonType = "application/json"

func compressText(text string) string {
	var compressed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&compressed, gzip.BestSpeed)
	_, _ = io.WriteString(writer, text)
	_ = writer.Close()
	return compressed.String()
}

// readBody checks that an accepted body is forwarded unchanged, and that its memory is released.
func readBody(t *testing.T, reader *Reader, contentType, coding, content string) (values []string, status int) {
	t.Helper()
	request := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(content))
	request.Header = http.Header{"Content-Type": {contentType}, "Content-Encoding": {coding}}
	heldBefore := reader.bufferedBytes.Load()
	body, _, err := reader.Read(httptest.NewRecorder(), request, false)
	if err != nil {
		status = err.Status
		_ = body.Close()
	} else if forwarded, _ := io.ReadAll(request.Body); string(forwarded) != content {
		t.Errorf("forwarded body = %.60q, expected %.60q", forwarded, content)
	}
	if actual := reader.bufferedBytes.Load(); actual != heldBefore {
		t.Errorf("buffered bytes = %d, expected %d", actual, heldBefore)
	}
	return body.FieldValues("email"), status
}

func TestRead_FindsFieldOrRejects(t *testing.T) {
	const valid = `{"a":{"email":"inner"},"email":" ann "}`
	ann := []string{"ann"}
	const maxBytes = 100_000
	padding := strings.Repeat("x", maxBytes)
	for name, c := range map[string]struct {
		contentType, coding, content string
		values                       []string
		status                       int
	}{
		"plain":                 {"Application/JSON; charset=utf-8", "", valid, ann, 0},
		"byte order mark":       {jsonType, "", byteOrderMark + valid, ann, 0},
		"compressed":            {jsonType, "gzip", compressText(valid), ann, 0},
		"other type":            {"text/plain", "", "\n " + valid + " trailing", ann, 0},
		"array of one":          {jsonType, "", `{"email":["ann"]}`, ann, 0},
		"repeated":              {jsonType, "", `{"email":"ann","EMAIL":7,"em\u0061il":"eve"}`, []string{"ann", "7"}, 0},
		"not an object":         {jsonType, "", `["ann"]`, nil, 0},
		"empty":                 {jsonType, "", "", nil, 0},
		"form":                  {"application/x-www-form-urlencoded", "", "email=ann", nil, 0},
		"large upload":          {"application/x-ndjson", "", valid + "\n" + padding, ann, 0},
		"malformed":             {jsonType, "", `{"email":"ann"`, nil, 400},
		"trailing value":        {jsonType, "", valid + "{}", nil, 400},
		"corrupt gzip":          {jsonType, "gzip", valid, nil, 400},
		"long field":            {jsonType, "", `{"email":"` + padding[:maxFieldBytes+1] + `"}`, nil, 400},
		"unknown coding":        {jsonType, "compress", valid, nil, 415},
		"too large":             {jsonType, "", `"` + padding + `"`, nil, 413},
		"too large, decoded":    {jsonType, "gzip", compressText(`"` + padding + `"`), nil, 413},
		"too large, other type": {"text/plain", "", `{"a":"` + padding + padding + `","email":"ann"}`, nil, 413},
	} {
		values, status := readBody(t, &Reader{FieldNames: []string{"email"}, maxBytes: maxBytes}, c.contentType, c.coding, c.content)
		if status != c.status || !slices.Equal(values, c.values) {
			t.Errorf("%s: values = %q and status = %d, expected %q and %d", name, values, status, c.values, c.status)
		}
	}
}

func TestRead_FullBufferRejectsOnlyLargeBodies(t *testing.T) {
	var reader Reader
	reader.bufferedBytes.Store(maxBufferedBytes - 1)
	for size, expected := range map[int]int{smallBodyBytes: 0, smallBodyBytes + 1: http.StatusServiceUnavailable} {
		if _, actual := readBody(t, &reader, jsonType, "", strings.Repeat("1", size)); actual != expected {
			t.Errorf("status for %d bytes = %d, expected %d", size, actual, expected)
		}
	}
}

func TestRead_ForwardsAfterServerClosesBody(t *testing.T) {
	original, writer := io.Pipe()
	go func() {
		_, _ = io.WriteString(writer, "{}")
		_ = writer.Close()
	}()
	body, _, _ := new(Reader).Read(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", original), true)
	_ = original.Close()
	if actual, err := io.ReadAll(body); string(actual) != "{}" || err != nil {
		t.Errorf("body = %q, %v, expected {}", actual, err)
	}
}

func TestRead_StalledBodyTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errs := make(chan *Error, 1)
		server := httptest.NewTestServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _, err := new(Reader).Read(w, r, true)
			errs <- err
		}))
		stalled, writer := io.Pipe()
		defer writer.Close()
		go func() {
			if response, err := server.Client().Post("http://example.com/", jsonType, io.MultiReader(strings.NewReader("{"), stalled)); err == nil {
				response.Body.Close()
			}
		}()
		if actual := <-errs; actual != errTimeout {
			t.Errorf("error = %v, expected %v", actual, errTimeout)
		}
	})
}

func FuzzRead_ForwardsSameBytes(f *testing.F) {
	f.Add(jsonType, `{"email":"ann"}`)
	f.Add("", ` {"email":[1]} x`)
	f.Fuzz(func(t *testing.T, contentType, content string) {
		readBody(t, &Reader{FieldNames: []string{"email"}}, contentType, "", content)
	})
}
