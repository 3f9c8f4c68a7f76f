package migrations

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"

	"github.com/pressly/goose/v3"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/rule"
)

// newFingerprintCredentialsMigration replaces the values of credential attributes, which the first release stored
// raw except for key, by their fingerprints: in every revision of rules and overrides, and in the history and the
// audit log. It is idempotent, and runs outside a transaction because VACUUM must.
func newFingerprintCredentialsMigration(version int64, dialect goose.Dialect) *goose.Migration {
	return goose.NewGoMigration(version, &goose.GoFunc{RunDB: func(ctx context.Context, db *sql.DB) error {
		changed, err := fingerprintStoredCredentials(ctx, db)
		if err != nil || !changed {
			return err
		}
		return eraseOldRows(ctx, db, dialect)
	}}, nil)
}

func fingerprintStoredCredentials(ctx context.Context, db *sql.DB) (changed bool, _ error) {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return false, err
	}
	defer func() { _ = tx.Rollback() }() // no effect after Commit
	var secretText []byte
	err = tx.QueryRowContext(ctx, `SELECT secret FROM state`).Scan(&secretText)
	if errors.Is(err, sql.ErrNoRows) {
		return false, nil // a new database
	}
	var f fingerprinter
	if err := errors.Join(err, f.secret.UnmarshalText(secretText)); err != nil {
		return false, err
	}
	for _, column := range []textColumn{
		{"rules", "body", "since, id, until", f.rewriteRule},
		{"overrides", "body", "place, rule_id, until", f.rewriteOverride},
		{"revisions", "summary", "revision, stamp, at", f.rewriteSummary},
		{"audit", "detail", "id, action, at", f.rewriteAuditDetail},
	} {
		rowCount, err := column.rewriteRows(ctx, tx)
		if err != nil {
			return false, fmt.Errorf("fingerprint the credentials in %s: %w", column.table, err)
		}
		changed = changed || rowCount > 0
	}
	return changed, tx.Commit()
}

// textColumn is a column to rewrite. keyColumns are the three columns of a [rowKey].
type textColumn struct {
	table, name, keyColumns string
	rewrite                 func(text string) string
}

// rewriteRows updates the rows whose text changes, and returns their number.
func (c textColumn) rewriteRows(ctx context.Context, tx *sql.Tx) (int, error) {
	rows, err := tx.QueryContext(ctx, `SELECT `+c.keyColumns+`, `+c.name+` FROM `+c.table)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	updates := map[rowKey]string{}
	for rows.Next() {
		var key rowKey
		var text string
		if err := rows.Scan(&key.number, &key.name, &key.at, &text); err != nil {
			return 0, err
		}
		if rewritten := c.rewrite(text); rewritten != text {
			updates[key] = rewritten
		}
	}
	if err := rows.Err(); err != nil {
		return 0, err
	}
	statement := `UPDATE ` + c.table + ` SET ` + c.name + ` = $4 WHERE (` + c.keyColumns + `) = ($1, $2, $3)`
	for key, text := range updates {
		if _, err := tx.ExecContext(ctx, statement, key.number, key.name, key.at, text); err != nil {
			return 0, err
		}
	}
	return len(updates), nil
}

// fingerprinter's methods return text that they cannot parse unchanged, so that no stored row stops an upgrade.
type fingerprinter struct{ secret rule.Secret }

func (f *fingerprinter) rewriteRule(body string) string {
	var stored rule.Rule
	if json.Unmarshal([]byte(body), &stored) != nil {
		return body
	}
	normalized, err := stored.Normalize(&f.secret)
	if err != nil || normalized.Equal(stored) {
		return body
	}
	// The description of a rule that was imported from Envoy lists its match.
	for name, values := range stored.Match {
		if rule.IsCredential(name) && len(values) == 1 && values[0] != "" {
			normalized.Description = strings.ReplaceAll(normalized.Description, name+"="+values[0], name+"=…")
		}
	}
	return encodeJSON(normalized)
}

func (f *fingerprinter) rewriteOverride(body string) string {
	var override rule.Override
	if json.Unmarshal([]byte(body), &override) != nil {
		return body
	}
	match, err := override.Match.Normalize(&f.secret)
	if err != nil || match.Equal(override.Match) {
		return body
	}
	override.Match = match
	return encodeJSON(override)
}

// The syntax of [rule.Match.String] in a summary, whose end may be truncated even within quotes.
const matchWord = `(?:"(?:[^"\\]|\\.?)*"?|[^ ,="]+)`

var (
	overrideSummary  = regexp.MustCompile(`^(?:set an|removed the) override of \S+ for `)
	conditionPattern = regexp.MustCompile(`(` + matchWord + `)=(` + matchWord + `(?:,` + matchWord + `)*)`)
	wordPattern      = regexp.MustCompile(matchWord)
)

func (f *fingerprinter) rewriteSummary(summary string) string {
	if !overrideSummary.MatchString(summary) {
		return summary
	}
	return conditionPattern.ReplaceAllStringFunc(summary, func(condition string) string {
		parts := conditionPattern.FindStringSubmatch(condition)
		if name := strings.Trim(parts[1], `"`); name == rule.AttrKey || !rule.IsCredential(name) {
			return condition
		}
		return parts[1] + "=" + wordPattern.ReplaceAllStringFunc(parts[2], f.rewriteWord)
	})
}

func (f *fingerprinter) rewriteWord(word string) string {
	value := word
	if strings.HasPrefix(word, `"`) {
		var err error
		if value, err = strconv.Unquote(word); err != nil {
			return "…"
		}
	}
	if _, isFingerprint := rule.ParseFingerprint(value); isFingerprint || value == "" || value == "…" || strings.Contains(value, "*") {
		return word
	}
	return f.secret.Fingerprint(value)
}

// rewriteAuditDetail handles a revision's summary, and the JSON request of a counter reset.
func (f *fingerprinter) rewriteAuditDetail(detail string) string {
	var fields map[string]json.RawMessage
	var request struct {
		Endpoint   string            `json:"endpoint"`
		Attributes map[string]string `json:"attributes"`
	}
	if json.Unmarshal([]byte(detail), &fields) != nil || json.Unmarshal([]byte(detail), &request) != nil {
		return f.rewriteSummary(detail)
	}
	var attributes []rule.Attribute
	for name, value := range request.Attributes {
		attributes = append(attributes, rule.Attribute{Name: name, Value: value})
	}
	kept := map[string]string{}
	for _, attribute := range protocol.WithoutCredentials(attributes) {
		kept[attribute.Name] = attribute.Value
	}
	if !maps.Equal(kept, request.Attributes) {
		fields["attributes"] = json.RawMessage(encodeJSON(kept))
		detail = encodeJSON(fields)
	}
	if endpoint := protocol.RedactURL(request.Endpoint); endpoint != request.Endpoint {
		fields["endpoint"] = json.RawMessage(encodeJSON(endpoint))
		detail = encodeJSON(fields)
	}
	return detail
}

func encodeJSON(value any) string {
	encoded, _ := json.Marshal(value) // every value here was decoded from JSON
	return string(encoded)
}
