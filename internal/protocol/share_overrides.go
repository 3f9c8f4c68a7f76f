package protocol

import (
	"encoding/json/v2"
	"sync"

	"github.com/weir-limiter/weir/internal/chunklist"
	"github.com/weir-limiter/weir/internal/indextable"
	"github.com/weir-limiter/weir/rule"
)

// Each connection starts with the full set, most of which the worker usually has. The functions in this file keep it
// from holding those overrides twice.

// ReuseOverrides returns an option for [Conn.Read] that replaces each decoded override with an equal one of known, if
// there is one. known may be nil.
func ReuseOverrides(known *rule.Set) json.Options {
	if known == nil {
		return nil
	}
	var overrides rule.OverrideList
	getTable := sync.OnceValue(func() *indextable.Table[rule.PackedOverride] {
		var all chunklist.Builder[rule.PackedOverride]
		for i := range known.Rules {
			list := known.Rules[i].GetOverrideList()
			all.AppendRange(list, 0, list.Len())
		}
		overrides = all.Build()
		return overrides.BuildTable(0, overrides.Len())
	})
	return json.WithUnmarshalers(json.UnmarshalFunc(func(data []byte, override *rule.PackedOverride) error {
		if err := override.UnmarshalJSON(data); err != nil {
			return err
		}
		if index := getTable().Find(*override); index != indextable.NotFound {
			*override = overrides.Get(index)
		}
		return nil
	}))
}

// ShareOverrides rebuilds the lists of set from the chunks of previous, so that later comparisons skip those. set must
// be the result of an update with the full set, and not be in use yet. previous may be nil.
func ShareOverrides(set, previous *rule.Set) {
	if previous == nil {
		return
	}
	indexes := indexRulesByID(previous.Rules)
	for i := range set.Rules {
		index, existed := indexes[set.Rules[i].ID]
		if !existed {
			continue
		}
		before := previous.Rules[index].GetOverrideList()
		if shared, err := applyOverrideEdits(before, diffOverrides(before, set.Rules[i].GetOverrideList())); err == nil {
			set.Rules[i] = set.Rules[i].WithOverrideList(shared)
		}
	}
}
