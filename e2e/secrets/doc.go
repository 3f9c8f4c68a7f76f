// Package secrets tests, on real processes, that samples and error messages contain no credentials.
package secrets
