// Package e2e tests the built programs end to end: as processes, over HTTP and in Chromium.
package e2e
