package identity

import "github.com/weir-limiter/weir/rule"

// IsClientControlled reports whether c reads attribute from a source that a client can set to any value. It
// implements [limiter.Provenance].
func (c *Config) IsClientControlled(attribute string) bool {
	var kind sourceKind
	switch attribute {
	case rule.AttrTenant:
		kind = c.Tenant.kind
	case rule.AttrUser:
		kind = c.User.kind
	case rule.AttrTier:
		kind = c.Tier.kind
	default:
		kind = c.Attributes[attribute].kind
	}
	return kind != kindHeader && kind != kindConst && kind != kindClaim
}
