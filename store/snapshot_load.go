package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/weir-limiter/weir/internal/chunklist"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

// revisionID identifies a revision. The random nonce (column stamp) distinguishes revisions that have the same
// number because the database was restored.
type revisionID struct {
	number int64
	nonce  string
}

func readLatestRevisionID(ctx context.Context, q querier) (id revisionID, err error) {
	err = q.QueryRowContext(ctx, `SELECT revision, stamp FROM state`).Scan(&id.number, &id.nonce)
	return id, err
}

func readRevisionID(ctx context.Context, q querier, revision int64) (revisionID, error) {
	id := revisionID{number: revision}
	if revision == 0 {
		return id, nil
	}
	err := q.QueryRowContext(ctx, `SELECT stamp FROM revisions WHERE revision = $1`, revision).Scan(&id.nonce)
	if errors.Is(err, sql.ErrNoRows) {
		return id, fmt.Errorf("revision %d: %w", revision, model.ErrNotFound)
	}
	return id, err
}

// LoadSnapshot reads the rule set at a revision. Revision 0 is the empty set.
func (s *Store) LoadSnapshot(ctx context.Context, revision int64) (*Snapshot, error) {
	id, err := readRevisionID(ctx, s.db, revision)
	if err != nil {
		return nil, err
	}
	return new(Snapshot).advanceTo(ctx, s.db, id)
}

// ruleDelta is the difference in one rule between two revisions.
type ruleDelta struct {
	version int64
	// bodyEnded is set if the earlier revision's body was replaced or deleted.
	bodyEnded bool
	// newBody is nil if the body is unchanged or deleted.
	newBody          *rule.Rule
	generation       int64
	added            []overrideRow
	removedPositions []int64
	byteDelta        int
}

// overrideRow is one row of the overrides table.
type overrideRow struct {
	overrideMetadata
	override rule.PackedOverride
}

// advanceTo returns the snapshot of a later revision, reading only the rows that differ. Every query is bounded
// by both revision numbers, so concurrent commits do not affect the result.
func (s *Snapshot) advanceTo(ctx context.Context, q querier, target revisionID) (*Snapshot, error) {
	deltas, err := readDeltas(ctx, q, s.Revision, target.number)
	if err != nil {
		return nil, err
	}
	capacity := len(s.Rules) + len(deltas)
	next := &Snapshot{
		Revision:    target.number,
		Rules:       make([]rule.Rule, 0, capacity),
		nonce:       target.nonce,
		metadata:    make([]ruleMetadata, 0, capacity),
		generations: s.computeGenerations(deltas),
		storedBytes: s.storedBytes,
	}
	copiedCount := 0
	copyUnchanged := func(end int) {
		next.Rules = append(next.Rules, s.Rules[copiedCount:end]...)
		next.metadata = append(next.metadata, s.metadata[copiedCount:end]...)
		copiedCount = end
	}
	for _, id := range slices.Sorted(maps.Keys(deltas)) {
		delta := deltas[id]
		index, existed := s.findRule(id)
		copyUnchanged(index)
		next.storedBytes += delta.byteDelta
		if existed {
			copiedCount++
		}
		if delta.newBody != nil || existed && !delta.bodyEnded {
			r, metadata, _ := s.lookUpRule(id)
			r, metadata = delta.applyTo(r, metadata)
			next.Rules = append(next.Rules, r)
			next.metadata = append(next.metadata, metadata)
		}
	}
	copyUnchanged(len(s.Rules))
	return next, nil
}

// computeGenerations applies deltas to s.generations, which it copies only if an entry changes.
func (s *Snapshot) computeGenerations(deltas map[string]*ruleDelta) map[string]int64 {
	generations := s.generations
	copied := false
	for id, delta := range deltas {
		bodyChanged := delta.bodyEnded || delta.newBody != nil
		if !bodyChanged || delta.generation == s.generations[id] {
			continue
		}
		if !copied {
			generations = make(map[string]int64, len(s.generations)+len(deltas))
			maps.Copy(generations, s.generations)
			copied = true
		}
		if delta.newBody == nil {
			delete(generations, id)
		} else {
			generations[id] = delta.generation
		}
	}
	return generations
}

func (d *ruleDelta) applyTo(r rule.Rule, metadata ruleMetadata) (rule.Rule, ruleMetadata) {
	overrides := r.GetOverrideList()
	if len(d.added)+len(d.removedPositions) > 0 {
		overrides, metadata = d.mergeOverrides(overrides, metadata)
	}
	if d.newBody != nil {
		r = *d.newBody
	}
	metadata.version = d.version
	return r.WithOverrideList(overrides), metadata
}

// mergeOverrides merges the added rows into the remaining old ones, by position.
func (d *ruleDelta) mergeOverrides(overrides rule.OverrideList, metadata ruleMetadata) (rule.OverrideList, ruleMetadata) {
	slices.Sort(d.removedPositions)
	slices.SortFunc(d.added, func(a, b overrideRow) int { return cmp.Compare(a.position, b.position) })
	removedIndexes := mapSlice(d.removedPositions, metadata.findPosition)
	metadata.keys = mergeKeys(metadata, removedIndexes, d.added)

	insertionIndexes := mapSlice(d.added, func(row overrideRow) int { return metadata.findPosition(row.position) })
	metadata.overrides = metadata.overrides.Splice(removedIndexes, insertionIndexes, func(i int) overrideMetadata { return d.added[i].overrideMetadata })
	return overrides.Splice(removedIndexes, insertionIndexes, func(i int) rule.PackedOverride { return d.added[i].override }), metadata
}

// mergeKeys returns m.keys after the removal of the overrides at removedIndexes, and the addition of rows.
func mergeKeys(m ruleMetadata, removedIndexes []int, rows []overrideRow) chunklist.List[overrideKey] {
	removedKeyIndexes := mapSlice(removedIndexes, func(index int) int { return m.findKey(m.overrides.Get(index).getKey()) })
	slices.Sort(removedKeyIndexes)
	added := mapSlice(rows, overrideRow.getKey)
	slices.SortFunc(added, compareOverrideKeys)
	return m.keys.Splice(removedKeyIndexes, mapSlice(added, m.findKey), func(i int) overrideKey { return added[i] })
}

func mapSlice[In, Out any](items []In, convert func(In) Out) []Out {
	results := make([]Out, len(items))
	for i, item := range items {
		results[i] = convert(item)
	}
	return results
}

// Clauses for the rows that became valid, or ceased to be, after revision $1 and up to revision $2.
// "+ 0" prevents the planner from using that column's index.
const (
	whereBegan = ` WHERE since > $1 AND since <= $2 AND until + 0 > $2`
	whereEnded = ` WHERE until > $1 AND until <= $2 AND since + 0 <= $1 AND ` + hasEnded
	// hasEnded is the predicate of the partial indexes on until. A query must repeat it to use them.
	hasEnded = `until < 9223372036854775807`
)

// deltaRow is the result row of every query in deltaQueries. The meaning of number depends on the query.
type deltaRow struct {
	ruleID string
	number int64
	body   []byte
	since  int64
	pinned bool
}

var deltaQueries = map[string]func(*ruleDelta, deltaRow) error{
	`SELECT rule_id, MAX(revision), '', 0, FALSE FROM changes WHERE revision > $1 AND revision <= $2 GROUP BY rule_id`: (*ruleDelta).recordVersion,

	`SELECT id, generation, body, since, FALSE FROM rules` + whereBegan:           (*ruleDelta).recordNewBody,
	`SELECT id, generation, body, since, FALSE FROM rules` + whereEnded:           (*ruleDelta).recordEndedBody,
	`SELECT rule_id, place, body, since, pinned <> 0 FROM overrides` + whereBegan: (*ruleDelta).recordAddedOverride,
	`SELECT rule_id, place, body, since, pinned <> 0 FROM overrides` + whereEnded: (*ruleDelta).recordRemovedOverride,
}

func readDeltas(ctx context.Context, q querier, fromRevision, toRevision int64) (map[string]*ruleDelta, error) {
	deltas := map[string]*ruleDelta{}
	for query, record := range deltaQueries {
		err := forEachRow(ctx, q, query, []any{fromRevision, toRevision}, func(rows *sql.Rows) error {
			var row deltaRow
			if err := rows.Scan(&row.ruleID, &row.number, &row.body, &row.since, &row.pinned); err != nil {
				return err
			}
			if deltas[row.ruleID] == nil {
				deltas[row.ruleID] = &ruleDelta{}
			}
			if err := record(deltas[row.ruleID], row); err != nil {
				// Not wrapped: a rule.FieldErrors would be reported as an error in the caller's input.
				return fmt.Errorf("decode stored rule %s: %s", row.ruleID, err.Error())
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return deltas, nil
}

func (d *ruleDelta) recordVersion(row deltaRow) error {
	d.version = row.number
	return nil
}

func (d *ruleDelta) recordNewBody(row deltaRow) error {
	d.generation = row.number
	d.byteDelta += len(row.body)
	return json.Unmarshal(row.body, &d.newBody)
}

func (d *ruleDelta) recordEndedBody(row deltaRow) error {
	d.bodyEnded = true
	d.byteDelta -= len(row.body)
	return nil
}

func (d *ruleDelta) recordAddedOverride(row deltaRow) error {
	var override rule.Override
	if err := override.UnmarshalJSON(row.body); err != nil {
		return err
	}
	metadata := overrideMetadata{digestPrefix: digestMatch(override.Match).getPrefix(), position: row.number, version: row.since, pinned: row.pinned}
	d.added = append(d.added, overrideRow{metadata, override.Pack()})
	d.byteDelta += len(row.body)
	return nil
}

func (d *ruleDelta) recordRemovedOverride(row deltaRow) error {
	d.removedPositions = append(d.removedPositions, row.number)
	d.byteDelta -= len(row.body)
	return nil
}
