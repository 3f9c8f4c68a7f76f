package directory

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/weir-limiter/weir/rule"
)

// Limits of a directory. At the maximum counts a worker needs about 1 GB.
const (
	MaxTenants = 1_000_000
	MaxKeys    = 10_000_000
	// MaxAttributes bounds the work that a tenant adds to each of its checks.
	MaxAttributes = 16
	// MaxTextBytes bounds each name and value.
	MaxTextBytes = 256
)

// Tenant is a customer account.
type Tenant struct {
	ID            string            `json:"id"`
	Tier          string            `json:"tier,omitempty"`
	BillingAnchor string            `json:"billing_anchor,omitempty" doc:"A date such as 2031-01-17. Each billing month starts on its day of the month."`
	Attributes    map[string]string `json:"attributes,omitempty" doc:"Custom attributes that every check of the tenant gets."`
}

// Key is a registered API key. It holds neither the key nor its SHA-256.
type Key struct {
	ID      KeyID     `json:"id"`
	Tenant  string    `json:"tenant"`
	User    string    `json:"user,omitempty"`
	Name    string    `json:"name,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
}

// NewKey describes a key to register. Exactly one of Key and SHA256 is set.
type NewKey struct {
	Key     string    `json:"key,omitempty" doc:"The key as clients send it."`
	SHA256  string    `json:"sha256,omitempty" doc:"The key's SHA-256 in hex, in place of key."`
	Tenant  string    `json:"tenant" doc:"It is created if it does not exist."`
	User    string    `json:"user,omitempty"`
	Name    string    `json:"name,omitempty" doc:"A label for operators."`
	Expires time.Time `json:"expires,omitzero"`
}

// Changes is one write to a directory. Tenants and Keys replace the records with the same ID, and the deletions
// are applied last.
type Changes struct {
	Tenants        []Tenant `json:"tenants,omitempty"`
	Keys           []Key    `json:"keys,omitempty"`
	DeletedTenants []string `json:"deleted_tenants,omitempty"`
	DeletedKeys    []KeyID  `json:"deleted_keys,omitempty"`
}

// CountRecords returns the number of tenants and keys that c writes or deletes.
func (c *Changes) CountRecords() int {
	return len(c.Tenants) + len(c.Keys) + len(c.DeletedTenants) + len(c.DeletedKeys)
}

// KeyID is the keyed hash of a key's SHA-256. Without the fleet secret it can't be used to test a guessed key.
type KeyID struct{ hi, lo uint64 }

const keyIDPrefix = "key_"

func computeKeyID(secret *rule.Secret, sum *[sha256.Size]byte) KeyID {
	digest := secret.DigestBytes(sum[:])
	return KeyID{digest.Hi, digest.Lo}
}

// String returns "key_" and 32 hex digits.
func (id KeyID) String() string { return fmt.Sprintf("%s%016x%016x", keyIDPrefix, id.hi, id.lo) }

// MarshalText writes [KeyID.String].
func (id KeyID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText reads [KeyID.String]. Its error does not quote text, which may be a key.
func (id *KeyID) UnmarshalText(text []byte) error {
	digits, hasPrefix := strings.CutPrefix(string(text), keyIDPrefix)
	raw, err := hex.DecodeString(digits)
	if !hasPrefix || err != nil || len(raw) != 16 {
		return fmt.Errorf("a key's id is %s and 32 hex digits", keyIDPrefix)
	}
	*id = KeyID{binary.BigEndian.Uint64(raw), binary.BigEndian.Uint64(raw[8:])}
	return nil
}

// GetAnchorDay returns the day of the month on which t's billing months start. It is 1 without an anchor.
func (t *Tenant) GetAnchorDay() int {
	date, _ := time.Parse(time.DateOnly, t.BillingAnchor) // the zero time is a 1st
	return date.Day()
}

// FormatAttributes returns "name=value" for each attribute, sorted and separated by commas.
func (t *Tenant) FormatAttributes() string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(t.Attributes)) {
		pairs = append(pairs, name+"="+t.Attributes[name])
	}
	return strings.Join(pairs, ", ")
}

// Equal reports whether t and other have the same fields.
func (t *Tenant) Equal(other *Tenant) bool {
	return t.ID == other.ID && t.Tier == other.Tier && t.BillingAnchor == other.BillingAnchor && maps.Equal(t.Attributes, other.Attributes)
}

// Validate returns a [rule.FieldErrors] with t's first invalid field.
func (t *Tenant) Validate() error {
	if err := validateTenantID("id", t.ID); err != nil {
		return err
	}
	if err := validateText("tier", t.Tier); err != nil {
		return err
	}
	if _, err := time.Parse(time.DateOnly, t.BillingAnchor); err != nil && t.BillingAnchor != "" {
		return rule.FieldErrorf("billing_anchor", "expected a date such as 2031-01-17")
	}
	if len(t.Attributes) > MaxAttributes {
		return rule.FieldErrorf("attributes", "has %d entries, and the maximum is %d", len(t.Attributes), MaxAttributes)
	}
	for _, name := range slices.Sorted(maps.Keys(t.Attributes)) {
		if err := validateAttribute(name, t.Attributes[name]); err != nil {
			return err
		}
	}
	return nil
}

func validateAttribute(name, value string) error {
	if err := validateText("attributes", name); err != nil {
		return err
	}
	field := "attributes." + name
	switch {
	case name == "" || value == "":
		return rule.FieldErrorf(field, "needs a name and a value")
	case slices.Contains(rule.BuiltinAttributes, name):
		return rule.FieldErrorf(field, "is a built-in attribute: choose another name")
	case rule.IsCredential(name):
		return rule.FieldErrorf(field, "is named like a credential, and attributes are stored in plain text: choose another name")
	}
	return validateText(field, value)
}

func validateTenantID(field, id string) error {
	switch id {
	case "":
		return rule.FieldErrorf(field, "missing: name the tenant")
	case ".", "..":
		return rule.FieldErrorf(field, "%q can't be part of a URL: add a letter or a digit", id)
	}
	return validateText(field, id)
}

// validateText does not quote text, which may be a key in the wrong field.
func validateText(field, text string) error {
	switch {
	case len(text) > MaxTextBytes:
		return rule.FieldErrorf(field, "has %d bytes, and the maximum is %d", len(text), MaxTextBytes)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return rule.FieldErrorf(field, "contains a control character or bytes that are not UTF-8")
	case text != strings.TrimSpace(text):
		return rule.FieldErrorf(field, "starts or ends with white space")
	}
	return nil
}

// computeSum returns the SHA-256 of the key.
func (k *NewKey) computeSum() (sum [sha256.Size]byte, err error) {
	switch {
	case (k.Key == "") == (k.SHA256 == ""):
		return sum, rule.FieldErrorf("key", "give either key or sha256")
	case k.Key != strings.TrimSpace(k.Key):
		return sum, rule.FieldErrorf("key", "starts or ends with white space, which HTTP removes from a header")
	case k.Key != "":
		return sha256.Sum256([]byte(k.Key)), nil
	}
	raw, err := hex.DecodeString(k.SHA256)
	if err != nil || len(raw) != sha256.Size {
		return sum, rule.FieldErrorf("sha256", "expected 64 hex digits")
	}
	return [sha256.Size]byte(raw), nil
}

// Validate returns a [rule.FieldErrors] with k's first invalid field. It never quotes the key.
func (k *NewKey) Validate() error {
	if _, err := k.computeSum(); err != nil {
		return err
	}
	if err := validateTenantID("tenant", k.Tenant); err != nil {
		return err
	}
	if err := validateText("user", k.User); err != nil {
		return err
	}
	if year := k.Expires.Year(); !k.Expires.IsZero() && (year < 1971 || year > 9000) {
		return rule.FieldErrorf("expires", "the year %d is out of range: use 1971 to 9000, or omit it", year)
	}
	if k.Key != "" && (k.Name == k.Key || k.User == k.Key || k.Tenant == k.Key) {
		return rule.FieldErrorf("key", "equals its name, user or tenant, which are stored in plain text")
	}
	return validateText("name", k.Name)
}
