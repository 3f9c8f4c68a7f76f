package rulefile

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/internal/yamldoc"
	"github.com/weir-limiter/weir/rule"
)

// File is the content of a file, with the name that messages use.
type File struct {
	Name string
	Data []byte
}

// ReadFiles reads files, and the YAML and JSON files directly inside directories, as one set of rules.
func ReadFiles(paths ...string) ([]rule.Rule, error) {
	files, err := Open(paths...)
	if err != nil {
		return nil, err
	}
	rules, _, err := ParseAll(files)
	return rules, err
}

// Open reads the content of files, and of the YAML and JSON files directly inside directories.
func Open(paths ...string) ([]File, error) {
	var files []File
	for _, path := range paths {
		names, err := listFiles(path)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			file, err := readFile(name)
			if err != nil {
				return nil, err
			}
			files = append(files, file)
		}
	}
	return files, nil
}

func listFiles(path string) (names []string, err error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, nil // opening it reports any error
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		extension := strings.ToLower(filepath.Ext(entry.Name()))
		if slices.Contains([]string{".yaml", ".yml", ".json"}, extension) && !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, filepath.Join(path, entry.Name()))
		}
	}
	if err == nil && len(names) == 0 {
		err = fmt.Errorf("%s holds no .yaml, .yml or .json file", path)
	}
	return names, err
}

func readFile(path string) (File, error) {
	source, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer source.Close()
	return Read(path, source)
}

// Read reads a file from a stream. It stops one byte past the maximum size, which the parser then rejects.
func Read(name string, source io.Reader) (File, error) {
	data, err := io.ReadAll(io.LimitReader(source, yamldoc.MaxBytes+1))
	return File{name, data}, err
}
