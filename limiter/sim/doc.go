// Package sim runs fleets of the production engine on virtual time, and compares them with an exact
// central limiter. It consists of tests. A subset runs by default, and all of it with
//
//	go test ./limiter/sim -full -v -timeout 1h
//
// Runs are seeded: -seed picks another.
package sim
