// Package chaos runs real servers and workers under load and through faults, on loopback. It prints each
// measurement and fails if one misses its target. The scenarios assert on timings and need an idle Linux
// machine, so they are built only with the tag "chaos":
//
//	make chaos                               all scenarios
//	make chaos SCENARIO=Faults/redis         those that match
//	make chaos SCENARIO=Soak ARGS=-soak=2m   with flags, which main_test.go lists
package chaos
