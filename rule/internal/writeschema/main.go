// Command writeschema writes the JSON Schema of a rules file to the path that it is given.
package main

import (
	"log"
	"os"

	"github.com/weir-limiter/weir/rule"
)

func main() {
	if err := os.WriteFile(os.Args[1], rule.Schema(), 0o644); err != nil {
		log.Fatal(err)
	}
}
