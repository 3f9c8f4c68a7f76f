package protocol

import (
	"iter"

	"github.com/weir-limiter/weir/limiter/directory"
	"github.com/weir-limiter/weir/rule"
)

const (
	// directoryPageSize keeps a page of a full copy at about half a megabyte.
	directoryPageSize = 5000
	// MaxQuotaTenants is the maximum length of [Command.QuotaTenants].
	MaxQuotaTenants = MaxQuotaReadings
)

// DirectoryVersion identifies the content of a directory. Stamp differs between databases, and after a restore.
type DirectoryVersion struct {
	Number int64  `json:"number"`
	Stamp  string `json:"stamp"`
}

// DirectoryUpdate is one write to the directory, or a part of a full copy. A full copy starts with an update that has
// Secret, and ends with the first that has Version.
type DirectoryUpdate struct {
	Secret  *rule.Secret       `json:"secret,omitempty"`
	Changes *directory.Changes `json:"changes,omitempty"`
	Version *DirectoryVersion  `json:"version,omitempty"`
}

// SplitDirectory iterates over the updates of a full copy of d, which contains at least the writes up to version.
func SplitDirectory(d *directory.Directory, version DirectoryVersion) iter.Seq[*DirectoryUpdate] {
	return func(yield func(*DirectoryUpdate) bool) {
		if !yield(&DirectoryUpdate{Secret: new(d.Secret())}) {
			return
		}
		for page := range d.Pages(directoryPageSize) {
			if !yield(&DirectoryUpdate{Changes: page}) {
				return
			}
		}
		yield(&DirectoryUpdate{Version: &version})
	}
}
