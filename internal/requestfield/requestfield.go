// Package requestfield is the one table of the string fields of a [limiter.Request]. Code that reads or
// writes a request by field name uses it, so a new string field needs no change there.
package requestfield

import (
	"slices"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// Count is the number of fields.
const Count = len(Names)

// Names has each field's name in a check's JSON body. It begins with [rule.BuiltinAttributes].
var Names = [...]string{
	rule.AttrKey, rule.AttrTenant, rule.AttrUser, rule.AttrIP, rule.AttrTier, rule.AttrEndpoint, rule.AttrMethod,
	rule.AttrPriority, "second_key", "request_id", "namespace",
}

// List returns the fields of r in the order of [Names]. It is an array of pointers, and not a table of
// accessor functions, because those would move every request to the heap.
func List(r *limiter.Request) [Count]*string {
	return [...]*string{
		&r.Key, &r.Tenant, &r.User, &r.IP, &r.Tier, &r.Endpoint, &r.Method,
		(*string)(&r.Priority), &r.SecondKey, &r.RequestID, &r.Namespace,
	}
}

// FindBuiltin returns the field of r that holds a built-in attribute, or nil if attribute is not one.
func FindBuiltin(r *limiter.Request, attribute string) *string {
	index := slices.Index(rule.BuiltinAttributes, attribute)
	if index < 0 {
		return nil
	}
	return List(r)[index]
}
