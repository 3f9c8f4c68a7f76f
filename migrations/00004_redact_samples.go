package migrations

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/pressly/goose/v3"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// mayHoldSecret selects the bodies with a custom attribute or a path parameter. The first release removed
// the query from endpoints, so no other body can change.
const mayHoldSecret = `(body LIKE '%"attributes"%' OR body LIKE '%;%')`

// newRedactSamplesMigration removes the secrets that the first release stored with sampled requests, in
// fleet_log and fleet_tops. It is idempotent, and runs outside a transaction because VACUUM must.
func newRedactSamplesMigration(version int64, dialect goose.Dialect) *goose.Migration {
	return goose.NewGoMigration(version, &goose.GoFunc{RunDB: func(ctx context.Context, db *sql.DB) error {
		set, err := readCurrentRules(ctx, db)
		if errors.Is(err, sql.ErrNoRows) {
			return nil // a new database
		}
		if err != nil {
			return err
		}
		if err := redactStoredSamples(ctx, db, protocol.NewRedactor(set)); err != nil {
			return err
		}
		return eraseOldRows(ctx, db, dialect)
	}}, nil)
}

// readCurrentRules returns the fleet secret and the rules in force. All overrides are attached to one
// additional rule, since only the attributes that they use matter.
func readCurrentRules(ctx context.Context, db *sql.DB) (*rule.Set, error) {
	var secret []byte
	if err := db.QueryRowContext(ctx, `SELECT secret FROM state`).Scan(&secret); err != nil {
		return nil, err
	}
	set := &rule.Set{}
	rules, rulesErr := readCurrentBodies[rule.Rule](ctx, db, "rules")
	overrides, overridesErr := readCurrentBodies[rule.Override](ctx, db, "overrides")
	set.Rules = append(rules, rule.Rule{Overrides: overrides})
	return set, errors.Join(rulesErr, overridesErr, set.Secret.UnmarshalText(secret))
}

func readCurrentBodies[T any](ctx context.Context, db *sql.DB, table string) ([]T, error) {
	rows, err := db.QueryContext(ctx, `SELECT body FROM `+table+` WHERE until = $1`, int64(math.MaxInt64))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var values []T
	for rows.Next() {
		var body []byte
		var value T
		if err := errors.Join(rows.Scan(&body), json.Unmarshal(body, &value)); err != nil {
			return nil, fmt.Errorf("read %s: %w", table, err)
		}
		values = append(values, value)
	}
	return values, rows.Err()
}

func redactStoredSamples(ctx context.Context, db *sql.DB, redactor *protocol.Redactor) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // no effect after Commit
	// Presence entries relay requests to explain. Servers ignore them after two minutes.
	if _, err := tx.ExecContext(ctx, `DELETE FROM fleet_log WHERE kind = 'presence/1'`); err != nil {
		return err
	}
	err = rewriteBodies(ctx, tx, "fleet_log", `SELECT place, kind, at FROM fleet_log WHERE kind = 'activity/1' AND `+mayHoldSecret,
		`place = $1 AND kind = $2 AND at = $3`, func(activity *storedActivity) {
			for i := range activity.Samples {
				redactor.RedactSample(&activity.Samples[i])
			}
		})
	if err != nil {
		return err
	}
	err = rewriteBodies(ctx, tx, "fleet_tops", `SELECT step, series, at FROM fleet_tops WHERE `+mayHoldSecret,
		`step = $1 AND series = $2 AND at = $3`, func(tops *storedTops) { tops.redact(redactor) })
	if err != nil {
		return err
	}
	return tx.Commit()
}

// storedActivity is the body of a fleet_log entry of kind activity/1.
type storedActivity struct {
	Counts  json.RawMessage   `json:"counts,omitempty"`
	Samples []protocol.Sample `json:"samples,omitempty"`
	Demand  json.RawMessage   `json:"demand,omitempty"`
}

// storedTops is version 1 of the body of fleet_tops. Its lists are by tenant, key, address and subject.
type storedTops struct {
	Version int `json:"version"`
	Lists   [4]struct {
		Entries map[string]storedTopEntry `json:"entries,omitempty"`
		Cut     float64                   `json:"cut,omitempty"`
	} `json:"lists"`
}

type storedTopEntry struct {
	Name    string          `json:"name"`
	Allowed float64         `json:"allowed,omitempty"`
	Refused float64         `json:"refused,omitempty"`
	Rank    float64         `json:"rank"`
	Rule    string          `json:"rule"`
	Request limiter.Request `json:"request"`
}

func (t *storedTops) redact(redactor *protocol.Redactor) {
	const subjectList = 3
	for listIndex, list := range t.Lists {
		for id, entry := range list.Entries {
			if listIndex == subjectList {
				entry.Name = protocol.RedactSubject(entry.Name, entry.Request.Attributes)
			}
			entry.Request = redactor.RedactRequest(entry.Request)
			list.Entries[id] = entry
		}
	}
}

// rowKey is the three columns by which rewriteBodies finds a row.
type rowKey struct {
	number int64
	name   string
	at     int64
}

// rewriteBodies applies modify to the JSON body of each row of table that keysQuery selects. keyCondition finds
// a row by its [rowKey]. Bodies are read one at a time, to bound memory. A corrupt body, which servers skip, is deleted.
func rewriteBodies[T any](ctx context.Context, tx *sql.Tx, table, keysQuery, keyCondition string, modify func(*T)) error {
	keys, err := readRowKeys(ctx, tx, keysQuery)
	if err != nil {
		return err
	}
	for _, key := range keys {
		var body []byte
		err := tx.QueryRowContext(ctx, `SELECT body FROM `+table+` WHERE `+keyCondition, key.number, key.name, key.at).Scan(&body)
		if errors.Is(err, sql.ErrNoRows) {
			continue // pruned by a server that is still running
		}
		if err != nil {
			return err
		}
		var value T
		if json.Unmarshal(body, &value) == nil {
			modify(&value)
			body, _ = json.Marshal(value) // it was decoded from JSON
			_, err = tx.ExecContext(ctx, `UPDATE `+table+` SET body = $4 WHERE `+keyCondition, key.number, key.name, key.at, string(body))
		} else {
			_, err = tx.ExecContext(ctx, `DELETE FROM `+table+` WHERE `+keyCondition, key.number, key.name, key.at)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func readRowKeys(ctx context.Context, tx *sql.Tx, query string) (keys []rowKey, err error) {
	rows, err := tx.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var key rowKey
		if err := rows.Scan(&key.number, &key.name, &key.at); err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, rows.Err()
}
