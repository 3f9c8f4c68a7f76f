package main

import (
	"cmp"
	"path/filepath"
)

const defaultDataDirectory = "weir-data"

// dataFlags locate the state of `weir up`.
type dataFlags struct {
	Data     string `default:"${data}" placeholder:"DIR" help:"The directory for the database, saved rules and counters (default: ${default})."`
	Database string `placeholder:"URL" help:"A postgres:// URL, instead of the SQLite file in --data."`
}

func (f dataFlags) resolveDatabase() string {
	return cmp.Or(f.Database, filepath.Join(f.Data, "weir.db"))
}
