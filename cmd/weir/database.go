package main

import (
	"context"
	"fmt"

	"github.com/weir-limiter/weir/store"
)

type databaseCommand struct {
	Copy databaseCopyCommand `cmd:"" help:"Copy a database, even while it is in use, into a new one on either engine."`
}

type databaseCopyCommand struct {
	From string `arg:"" help:"A postgres:// URL or a SQLite file."`
	To   string `arg:"" help:"A new file, or the URL of a database on which no server has run."`
}

func (c *databaseCopyCommand) Run(ctx context.Context) error {
	rowCount, err := store.Copy(ctx, c.From, c.To)
	if err != nil {
		return err
	}
	fmt.Printf("Copied %d rows.\n", rowCount)
	return nil
}
