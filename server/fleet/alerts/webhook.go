package alerts

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// webhookTimeout is a quarter of leaseDuration, so that a delivery cannot outlast the lease.
const webhookTimeout = 5 * time.Second

// webhookClient follows no redirect, which would turn the POST into a GET and count that as a delivery.
var webhookClient = &http.Client{
	Timeout:       webhookTimeout,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// slackEscaper keeps a tenant's name from becoming a link or a mention.
var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// errorCodePattern matches the response bodies in which Slack gives its reason, such as channel_is_archived.
var errorCodePattern = regexp.MustCompile(`^[a-z_]{1,64}$`)

// notification is a webhook request's body. Slack reads text and mrkdwn; the rest is for other receivers.
type notification struct {
	Text     string `json:"text"`
	Markdown bool   `json:"mrkdwn"`
	Status   string `json:"status"`
	Kind     string `json:"kind,omitempty"`
	// A notification has Subject for one alert, and Subjects for a group.
	Subject  string   `json:"subject,omitempty"`
	Subjects []string `json:"subjects,omitempty"`
	// Fired distinguishes a repeated delivery from a new alert. For a group it is that of the first subject.
	Fired time.Time `json:"fired,omitzero"`
}

// responseError is a webhook's response with a status other than 2xx.
type responseError struct {
	statusCode int
	errorCode  string
	retryAfter time.Duration
}

func (e *responseError) Error() string {
	message := strings.TrimSpace(fmt.Sprintf("the webhook answered %d %s", e.statusCode, http.StatusText(e.statusCode)))
	if e.errorCode != "" {
		message += ": " + e.errorCode
	}
	return message
}

// isPermanent reports whether repeating the same request would get the same response.
func (e *responseError) isPermanent() bool {
	return e.statusCode < http.StatusInternalServerError && e.statusCode != http.StatusRequestTimeout &&
		e.statusCode != http.StatusTooEarly && e.statusCode != http.StatusTooManyRequests
}

// postNotification returns errors that omit the URL, because its path is a secret.
func postNotification(ctx context.Context, webhook string, n notification) error {
	n.Text = slackEscaper.Replace(n.Text)
	body, err := json.Marshal(n)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, webhook, bytes.NewReader(body))
	if err != nil {
		return errors.New("the webhook is not a URL")
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := webhookClient.Do(request)
	if err != nil {
		if urlError, hasURL := errors.AsType[*url.Error](err); hasURL {
			err = urlError.Err
		}
		return fmt.Errorf("the webhook could not be reached: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 == 2 {
		return nil
	}
	failure := &responseError{statusCode: response.StatusCode, retryAfter: parseRetryAfter(response.Header.Get("Retry-After"), time.Now())}
	// Any other body is discarded, because an error page may quote the path.
	responseBody, _ := io.ReadAll(io.LimitReader(response.Body, 128))
	if code := strings.TrimSpace(string(responseBody)); errorCodePattern.MatchString(code) && !strings.Contains(webhook, code) {
		failure.errorCode = code
	}
	return failure
}

// parseRetryAfter accepts both forms of RFC 9110, seconds and a date. It returns zero for anything else.
func parseRetryAfter(header string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return max(date.Sub(now), 0)
	}
	return 0
}
