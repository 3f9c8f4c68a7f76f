package rule

// Size limits of rules. Validation rejects a larger input with an error that names the limit. Each is far above
// realistic use, and exists to bound the memory and time of validation and compilation.
const (
	MaxRules           = 100_000
	MaxOverrides       = 1_000_000 // per rule
	MaxListEntries     = 10_000    // in except, costs, priorities, replaces, share weights and regions
	MaxMatchAttributes = 64        // in one match, and in per
	MaxMatchValues     = 100_000   // of one attribute in one match
	MaxNameBytes       = 128       // of an id, an attribute name or a region
	MaxTextBytes       = 4096      // of a match value, a description or a reason
	MaxWeight          = 1e9       // of a share or a region; the minimum is its inverse
)
