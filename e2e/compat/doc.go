// Package compat tests the current programs against a release: the data that it stored, its running workers, and
// the names that its manual shows. testdata/record.sh records the fixtures of a release.
package compat
