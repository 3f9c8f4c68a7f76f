package fileutil

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Fingerprint returns a string that changes with the size or modification time of any of paths, or of any
// entry of a path that is a directory.
func Fingerprint(paths ...string) string {
	var fingerprint strings.Builder
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			continue
		}
		fmt.Fprintln(&fingerprint, path, info.Size(), info.ModTime().UnixNano())
		entries, _ := os.ReadDir(path)
		for _, entry := range entries {
			if info, err := os.Stat(filepath.Join(path, entry.Name())); err == nil {
				fmt.Fprintln(&fingerprint, entry.Name(), info.Size(), info.ModTime().UnixNano())
			}
		}
	}
	return fingerprint.String()
}
