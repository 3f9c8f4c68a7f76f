// Package counting tests, on real processes, that limits hold when Redis is slow or loses data.
package counting
