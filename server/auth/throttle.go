package auth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// throttleRules count failed sign-ins. None counts by user alone, because any client could then lock that user
// out. A browser with a device cookie has its own counter, so other clients at its address cannot either.
var throttleRules = []rule.Rule{
	{ID: "address", Scope: rule.ScopeIP, Limit: 50, Window: "10m"},
	{ID: "user-at-address", Scope: rule.ScopeUser, Per: []string{rule.AttrIP, rule.AttrUser}, Limit: 10, Window: "10m"},
	{ID: "device", Scope: rule.ScopeKey, Limit: 10, Window: "10m"},
	{ID: "failure-audit", Scope: rule.ScopeGlobal, Match: rule.Match{rule.AttrTier: {failureAuditTier}}, Limit: 100, Window: "1h"},
}

const (
	failureAuditTier = "audit"
	// maxConcurrentHashes bounds the cores that bcrypt can take from pushing rules.
	maxConcurrentHashes = 2
	// maxThrottleKeys exceeds the counters that maxConcurrentHashes can create in one window: about 40 attempts
	// a second for 600 s, with two counters each.
	maxThrottleKeys = 100_000
)

// ThrottledError reports too many failed sign-ins.
type ThrottledError struct{ RetryAfter time.Duration }

func (e *ThrottledError) Error() string {
	return fmt.Sprintf("too many failed sign-ins: try again in %v", e.RetryAfter)
}

// signInThrottle limits password guessing on this server.
type signInThrottle struct {
	limiter    *limiter.Limiter
	signingKey rule.Secret
	hashSlots  *semaphore.Weighted
}

func newSignInThrottle(secret *rule.Secret) (*signInThrottle, error) {
	throttle := &signInThrottle{
		limiter:    limiter.New(limiter.Config{MaxKeys: maxThrottleKeys}),
		signingKey: secret.Derive("known browsers"), // changing this label invalidates every device cookie
		hashSlots:  semaphore.NewWeighted(maxConcurrentHashes),
	}
	return throttle, throttle.limiter.SetRules(throttleRules...)
}

func (t *signInThrottle) close() { _ = t.limiter.Close(context.Background()) }

// chargeAttempt counts an attempt as a failure. The caller calls refund if it was not one.
func (t *signInThrottle) chargeAttempt(ctx context.Context, attempt SignInAttempt) (refund func(), _ error) {
	request := limiter.Request{IP: "0.0.0.0", User: attempt.Name[:min(len(attempt.Name), maxNameBytes)]}
	if address, ok := rule.ParseAddress(attempt.Address); ok {
		request.IP = address.String()
	}
	if t.verifyDeviceCookie(attempt.Name, attempt.DeviceCookie) {
		request = limiter.Request{Key: attempt.DeviceCookie}
	}
	decision, err := t.limiter.Check(ctx, request)
	if err != nil {
		return nil, err
	}
	if !decision.Allowed {
		return nil, &ThrottledError{time.Duration(decision.RetryAfterSeconds()) * time.Second}
	}
	return func() { _ = t.limiter.Refund(ctx, request) }, nil
}

// allowFailureAudit keeps unauthenticated clients from filling the audit log.
func (t *signInThrottle) allowFailureAudit(ctx context.Context) bool {
	decision, _ := t.limiter.Check(ctx, limiter.Request{Tier: failureAuditTier})
	return decision.Allowed
}

// issueDeviceCookie returns proof that a browser has signed in as userName: existing if it is valid, else a new one.
func (t *signInThrottle) issueDeviceCookie(userName, existing string) string {
	if t.verifyDeviceCookie(userName, existing) {
		return existing
	}
	return t.signDeviceCookie(userName, rand.Text())
}

func (t *signInThrottle) verifyDeviceCookie(userName, cookie string) bool {
	nonce, _, _ := strings.Cut(cookie, ".")
	return hmac.Equal([]byte(cookie), []byte(t.signDeviceCookie(userName, nonce)))
}

func (t *signInThrottle) signDeviceCookie(userName, nonce string) string {
	signature, _ := t.signingKey.Derive(nonce + "." + userName).MarshalText()
	return nonce + "." + string(signature)
}
