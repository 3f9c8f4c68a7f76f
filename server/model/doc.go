// Package model holds the types that the store, the service, the REST API, the console and the CLI share.
// It does no I/O and imports no other control-plane package, so a client can use it without linking the server.
//
// The name of a type in a request or response is also its OpenAPI schema name: renaming it changes the API.
package model
