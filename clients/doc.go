// Package clients holds the Node.js and Python clients, in its subdirectories. Its tests build and install both
// packages, and run the scenarios in testdata against real workers from Go, Node.js and Python.
package clients
