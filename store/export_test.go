package store

// SetMaxSetBytes lowers the size limit of the rule set, so that a test can reach it.
func (c *RuleCache) SetMaxSetBytes(maxBytes int) { c.maxSetBytes = maxBytes }
