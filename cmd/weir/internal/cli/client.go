package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/weir-limiter/weir/internal/urlutil"
)

const (
	// requestTimeout covers the server's limits for the largest write: a minute each to wait for a slot, to read
	// the body and to store it, and then the response.
	requestTimeout = 5 * time.Minute
	// maxErrorBodyBytes is far above the size of a problem document, which lists at most 50 errors.
	maxErrorBodyBytes = 1 << 20
)

// httpClient follows no redirect, because one would turn a write into a GET that appears to succeed.
var httpClient = &http.Client{
	Timeout:       requestTimeout,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

type serverFlags struct {
	Server string `default:"http://127.0.0.1:8080" placeholder:"URL" help:"The control plane (default: ${default})."`
	Token  string `env:"WEIR_TOKEN,WEIR_ADMIN_TOKEN" placeholder:"TOKEN" help:"An API token."`
	// Namespace is a pointer so that the server rejects an empty value, which would otherwise widen a prune.
	Namespace *string `placeholder:"NAME" help:"Read and change only this namespace, and put the rules that name none in it. With -, only the rules that have none."`
}

func (f serverFlags) newClient() apiClient {
	return apiClient{baseURL: f.Server, token: f.Token, namespace: f.Namespace, urlFlag: "--server", tokenFlag: "--token"}
}

// apiClient calls a server or a worker. Its errors name the flag to correct.
type apiClient struct {
	baseURL, token, urlFlag, tokenFlag string
	namespace                          *string
}

type apiRequest struct {
	method, path string
	// query omits its empty values.
	query map[string]string
	body  []byte
	// ifRevision, unless nil, is sent as If-Match.
	ifRevision *int64
	// extraSuccessStatus is a status outside 2xx that is not an error.
	extraSuccessStatus int
}

func (c apiClient) buildURL(path string, query map[string]string) string {
	baseURL := strings.TrimRight(c.baseURL, "/")
	if !strings.Contains(baseURL, "://") {
		baseURL = "http://" + baseURL
	}
	values := url.Values{}
	if c.namespace != nil {
		values.Set("namespace", *c.namespace)
	}
	for name, value := range query {
		if value != "" {
			values.Set(name, value)
		}
	}
	return strings.TrimSuffix(baseURL+path+"?"+values.Encode(), "?")
}

// formatURL returns baseURL for an error message.
func (c apiClient) formatURL() string { return urlutil.RemoveUserInfo(c.baseURL) }

func (c apiClient) buildHeader() http.Header {
	header := http.Header{"Content-Type": {"application/json"}}
	if token := strings.TrimSpace(c.token); token != "" {
		header.Set("Authorization", "Bearer "+token)
	}
	return header
}

// open sends a request, and returns the response if it is successful. The caller closes its body.
func (c apiClient) open(ctx context.Context, request apiRequest) (*http.Response, error) {
	httpRequest, err := http.NewRequestWithContext(ctx, request.method, c.buildURL(request.path, request.query), bytes.NewReader(request.body))
	if err != nil {
		return nil, c.newConnectionError(err)
	}
	httpRequest.Header = c.buildHeader()
	if request.ifRevision != nil {
		httpRequest.Header.Set("If-Match", fmt.Sprintf(`"%d"`, *request.ifRevision))
	}
	response, err := httpClient.Do(httpRequest)
	if err != nil {
		return nil, c.newConnectionError(err)
	}
	if response.StatusCode/100 != 2 && response.StatusCode != request.extraSuccessStatus {
		defer response.Body.Close()
		return nil, c.newResponseError(response, request.query)
	}
	return response, nil
}

// send sends a request, and decodes the response's body into target unless that is nil.
func (c apiClient) send(ctx context.Context, request apiRequest, target any) (http.Header, error) {
	response, err := c.open(ctx, request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if target != nil {
		if err := json.NewDecoder(response.Body).Decode(target); err != nil {
			return nil, fmt.Errorf("invalid response from %s (%w): check %s", c.formatURL(), err, c.urlFlag)
		}
	}
	return response.Header, nil
}

func (c apiClient) get(ctx context.Context, path string, query map[string]string, target any) error {
	_, err := c.send(ctx, apiRequest{method: http.MethodGet, path: path, query: query}, target)
	return err
}

// sendAndKeepBody is send that also returns the body, so that --json prints the fields that target lacks.
func (c apiClient) sendAndKeepBody(ctx context.Context, request apiRequest, target any) (json.RawMessage, error) {
	var body json.RawMessage
	if _, err := c.send(ctx, request, &body); err != nil {
		return nil, err
	}
	return body, json.Unmarshal(body, target)
}

func (c apiClient) newConnectionError(err error) error {
	if _, parseErr := url.Parse(c.buildURL("", nil)); parseErr != nil { // err may quote part of a password
		return fmt.Errorf("%s: %q is not a valid URL", c.urlFlag, c.formatURL())
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	return fmt.Errorf("no response from %s (%w): is it running? Name another with %s", c.formatURL(), err, c.urlFlag)
}

func (c apiClient) newResponseError(response *http.Response, query map[string]string) error {
	var problem struct {
		Detail, Message string
		Errors          []problemDetail
	}
	_ = json.NewDecoder(io.LimitReader(response.Body, maxErrorBodyBytes)).Decode(&problem) // a proxy's error page has neither
	message := sanitizeTerminalText(cmp.Or(describeFlagErrors(problem.Errors, query), problem.Detail, problem.Message))
	switch {
	case response.StatusCode == http.StatusUnauthorized && c.token == "":
		return fmt.Errorf("%s requires a token: give %s", c.formatURL(), c.tokenFlag)
	case response.StatusCode == http.StatusUnauthorized:
		return fmt.Errorf("%s does not accept the token: check %s", c.formatURL(), c.tokenFlag)
	case response.Header.Get("Location") != "":
		return fmt.Errorf("%s redirects to %q: give that address as %s", c.formatURL(), response.Header.Get("Location"), c.urlFlag)
	case message == "":
		return fmt.Errorf("%s responded with %s: check %s", c.formatURL(), sanitizeTerminalText(response.Status), c.urlFlag)
	}
	return errors.New(message)
}

// problemDetail is the error in one field or parameter of a request.
type problemDetail struct{ Location, Message string }

// flagsByParameter has the query parameters whose flag has another name.
var flagsByParameter = map[string]string{"from": "since", "to": "until", "q": "search", "worker": "from"}

// describeFlagErrors names the flags that the parameters in query came from. It returns "" unless every error is about
// one of those.
func describeFlagErrors(details []problemDetail, query map[string]string) string {
	var messages []string
	for _, detail := range details {
		parameter := strings.TrimPrefix(detail.Location, "query.")
		if _, isFromFlag := query[parameter]; !isFromFlag {
			return ""
		}
		flag := cmp.Or(flagsByParameter[parameter], strings.ReplaceAll(parameter, "_", "-"))
		messages = append(messages, "--"+flag+": "+strings.Replace(detail.Message, "later than from", "later than --since", 1))
	}
	return strings.Join(messages, "; ")
}
