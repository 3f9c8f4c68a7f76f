// Package version reports the version of the running build.
package version

import "runtime/debug"

// release is set by the linker in `make build` and `make dist`.
var release string

// String returns the release's name, or else the module version in the build information, or else "dev".
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
