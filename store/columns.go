package store

import (
	"database/sql"
	"encoding/json"
	"math"
	"strings"
	"time"
)

// unbounded is the until of a row that is still valid, and the expires of a credential that does not expire.
const unbounded int64 = math.MaxInt64

// jsonColumn scans a JSON column into target.
type jsonColumn struct{ target any }

func (c jsonColumn) Scan(value any) error {
	var text sql.Null[[]byte]
	if err := text.Scan(value); err != nil {
		return err
	}
	return json.Unmarshal(text.V, c.target)
}

// timeColumn scans Unix microseconds into target. NULL and unbounded leave the zero time.
type timeColumn struct{ target *time.Time }

func (c timeColumn) Scan(value any) error {
	var microseconds sql.NullInt64
	err := microseconds.Scan(value)
	if microseconds.Valid && microseconds.Int64 != unbounded {
		*c.target = time.UnixMicro(microseconds.Int64).UTC()
	}
	return err
}

// encodeEndTime returns Unix microseconds, or unbounded for the zero time.
func encodeEndTime(t time.Time) int64 {
	if t.IsZero() {
		return unbounded
	}
	return t.UnixMicro()
}

// encodeBool returns 0 or 1. Booleans are BIGINT columns, which [Copy] can move between engines.
func encodeBool(value bool) int64 {
	if value {
		return 1
	}
	return 0
}

// sanitizeText replaces the bytes that Postgres rejects in text: NUL and invalid UTF-8.
func sanitizeText(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}

var likeEscaper = strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`)

// formatContains returns a case-insensitive substring condition on column. The parameter with the given index
// must be the result of toContainsPattern. SQLite folds the case of ASCII letters only.
func formatContains(column string, parameterIndex int) string {
	return `LOWER(` + column + `) LIKE LOWER(` + formatPlaceholders(parameterIndex, 1) + `) ESCAPE '\'`
}

func toContainsPattern(substring string) string {
	return "%" + likeEscaper.Replace(sanitizeText(substring)) + "%"
}
