// Package login runs the recipe in docs/login.md on real processes.
package login
