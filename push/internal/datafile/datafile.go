// Package datafile reads and writes the versioned JSON files in a worker's data directory.
package datafile

import (
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/weir-limiter/weir/internal/fileutil"
)

// Version is the format version that this release writes, and the highest that it reads.
const Version = 1

// File is the top-level JSON object of a data file.
type File[T any] struct {
	Version int `json:"version"`
	// FirstSegment is set in a checkpoint of reports: journal segments with lower numbers are included in Content.
	FirstSegment int64 `json:"first_segment,omitempty"`
	Content      *T    `json:"content"`
}

// Write replaces the file at path atomically, with mode 0600.
func Write[T any](path string, content *T) error {
	return fileutil.WriteAtomic(path, func(w io.Writer) error {
		return jsonv2.MarshalWrite(w, File[T]{Version: Version, Content: content}, json.DefaultOptionsV1())
	})
}

// Read decodes the file at path. Content is nil if the file does not exist or on error.
func Read[T any](path string) (File[T], error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return File[T]{}, nil
	}
	if err != nil {
		return File[T]{}, err
	}
	var file File[T]
	err = json.Unmarshal(data, &file)
	switch {
	case file.Version > Version:
		return File[T]{}, fmt.Errorf("%s has format version %d, but this release reads only version %d", path, file.Version, Version)
	case err != nil:
		return File[T]{}, fmt.Errorf("%s is corrupt: %w", path, err)
	case file.Version < 1 || file.Content == nil:
		return File[T]{}, fmt.Errorf("%s is corrupt: version or content is missing", path)
	}
	return file, nil
}
