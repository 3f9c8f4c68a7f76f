package directory

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/weir-limiter/weir/rule"
)

// Records is the content of an import file. Each tenant is listed once, including those that only a key names.
type Records struct {
	Tenants []Tenant
	Keys    []NewKey
}

// Row is one line of an import file. It describes a tenant, one of its keys, or both.
type Row struct {
	NewKey
	Tier          string            `json:"tier,omitempty"`
	BillingAnchor string            `json:"billing_anchor,omitempty"`
	Attributes    map[string]string `json:"attributes,omitempty"`
}

// PrefixFields makes the fields of a [rule.FieldErrors] relative to an element of a list.
func PrefixFields(err error, list string, index int) error {
	return renameFields(err, func(field string) string { return fmt.Sprintf("%s[%d].%s", list, index, field) })
}

func renameFields(err error, rename func(string) string) error {
	fieldErrors, _ := errors.AsType[rule.FieldErrors](err)
	for i := range fieldErrors {
		fieldErrors[i].Field = rename(fieldErrors[i].Field)
	}
	return err
}

func formatLine(line int) string { return fmt.Sprintf("line %d", line) }

// maxFileBytes holds [MaxKeys] lines of 200 bytes.
const maxFileBytes = 2_000_000_000

// Read is [Parse] for a stream of at most 2 GB.
func Read(source io.Reader) (Records, error) { return readAtMost(source, maxFileBytes) }

func readAtMost(source io.Reader, maxBytes int) (Records, error) {
	data, err := io.ReadAll(io.LimitReader(source, int64(maxBytes)+1))
	if err != nil {
		return Records{}, err
	}
	if len(data) > maxBytes {
		return Records{}, fmt.Errorf("the file exceeds the maximum of %d bytes: split it", maxBytes)
	}
	return Parse(data)
}

// Parse reads CSV or JSON Lines, which it tells apart by the first character. The error is a [rule.FieldErrors] that
// names the first invalid line, and never quotes a key.
func Parse(data []byte) (Records, error) {
	data = decodeText(data)
	p := parser{tenantIndexes: map[string]int{}, keyLines: map[[sha256.Size]byte]keyLine{}}
	readRows := p.readCSV
	switch text := bytes.TrimSpace(data); {
	case bytes.HasPrefix(text, []byte("{")):
		readRows = p.readJSONLines
	case bytes.HasPrefix(text, []byte("[")):
		return Records{}, rule.FieldErrorf(formatLine(1), "a JSON array is not supported: write one object per line, as jq -c '.[]' does")
	}
	if err := readRows(data); err != nil {
		return Records{}, err
	}
	return p.records, nil
}

// decodeText converts the encodings and line endings that spreadsheets write to UTF-8 with LF.
func decodeText(data []byte) []byte {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	// Both decoders replace invalid input instead of failing.
	if bytes.HasPrefix(data, []byte{0xFF, 0xFE}) || bytes.HasPrefix(data, []byte{0xFE, 0xFF}) {
		data, _ = unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Bytes(data)
	} else if !utf8.Valid(data) {
		data, _ = charmap.Windows1252.NewDecoder().Bytes(data)
	}
	if bytes.Contains(data, []byte("\r")) {
		data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	return data
}

type parser struct {
	records Records
	// tenantIndexes maps an ID to its index in records.Tenants.
	tenantIndexes map[string]int
	keyLines      map[[sha256.Size]byte]keyLine
}

// keyLine is the first line that has a key, and its index in Records.Keys.
type keyLine struct{ line, index int }

// rowOptions accept a time in any form that a rule file does, such as the one that a SQL database exports.
var rowOptions = json.JoinOptions(json.RejectUnknownMembers(true), json.WithUnmarshalers(json.UnmarshalFunc(unmarshalTime)))

func unmarshalTime(data []byte, target *time.Time) error {
	var text *string
	err := json.Unmarshal(data, &text)
	if err == nil && text != nil {
		*target, err = rule.ParseTime(*text)
	}
	return err
}

func (p *parser) readJSONLines(data []byte) error {
	line := 0
	for text := range bytes.Lines(data) {
		line++
		if len(bytes.TrimSpace(text)) == 0 {
			continue
		}
		var row Row
		if err := json.Unmarshal(text, &row, rowOptions); err != nil {
			return rule.FieldErrorf(formatLine(line), "%s", describeJSONError(err))
		}
		if err := p.addRow(&row, line); err != nil {
			return err
		}
	}
	return nil
}

func describeJSONError(err error) string {
	semanticErr, isSemantic := errors.AsType[*json.SemanticError](err)
	switch {
	case !isSemantic || semanticErr.JSONPointer == "":
		return "expected one JSON object, with each field once"
	case errors.Is(err, json.ErrUnknownName):
		return "has an unknown field: use " + strings.Join(columnNames, ", ") + " and attributes"
	case semanticErr.JSONPointer == "/expires":
		return "expires: expected a time such as 2031-01-31T18:00:00Z"
	case semanticErr.JSONPointer == "/attributes":
		return "attributes: expected an object"
	}
	return fmt.Sprintf("%.100s: expected a string", strings.Join(slices.Collect(semanticErr.JSONPointer.Tokens()), "."))
}

func (p *parser) addRow(row *Row, line int) error {
	err := p.addTenant(row)
	if err == nil && row.NewKey != (NewKey{Tenant: row.Tenant}) {
		err = p.addKey(&row.NewKey, line)
	}
	return renameFields(err, func(field string) string { return formatLine(line) + ", " + field })
}

func (p *parser) addTenant(row *Row) error {
	if err := validateTenantID("tenant", row.Tenant); err != nil {
		return err
	}
	index, isListed := p.tenantIndexes[row.Tenant]
	if !isListed {
		index = len(p.records.Tenants)
		p.tenantIndexes[row.Tenant] = index
		p.records.Tenants = append(p.records.Tenants, Tenant{ID: row.Tenant})
	}
	if index == MaxTenants {
		return rule.FieldErrorf("tenant", "exceeds the maximum of %d tenants", MaxTenants)
	}
	earlier := p.records.Tenants[index]
	update := Tenant{ID: row.Tenant, Tier: row.Tier, BillingAnchor: row.BillingAnchor, Attributes: row.Attributes}
	merged := earlier.Merge(&update)
	if reversed := update.Merge(&earlier); !merged.Equal(&reversed) {
		return rule.FieldErrorf("tenant", "an earlier line gives %q another tier, billing_anchor or attribute value", row.Tenant)
	}
	p.records.Tenants[index] = merged
	return merged.Validate()
}

func (p *parser) addKey(key *NewKey, line int) error {
	if err := key.Validate(); err != nil {
		return err
	}
	sum, _ := key.computeSum()
	if first, isListed := p.keyLines[sum]; isListed {
		earlier := &p.records.Keys[first.index]
		if earlier.Tenant != key.Tenant || earlier.User != key.User || earlier.Name != key.Name || !earlier.Expires.Equal(key.Expires) {
			return rule.FieldErrorf("key", "line %d has the same key with other fields", first.line)
		}
		return nil
	}
	if len(p.records.Keys) == MaxKeys {
		return rule.FieldErrorf("key", "exceeds the maximum of %d keys", MaxKeys)
	}
	p.keyLines[sum] = keyLine{line, len(p.records.Keys)}
	p.records.Keys = append(p.records.Keys, *key)
	return nil
}

// Merge returns t with the fields and attributes that update sets.
func (t *Tenant) Merge(update *Tenant) Tenant {
	merged := Tenant{ID: t.ID, Tier: cmp.Or(update.Tier, t.Tier), BillingAnchor: cmp.Or(update.BillingAnchor, t.BillingAnchor)}
	if len(t.Attributes)+len(update.Attributes) > 0 {
		merged.Attributes = map[string]string{}
		maps.Copy(merged.Attributes, t.Attributes)
		maps.Copy(merged.Attributes, update.Attributes)
	}
	return merged
}
