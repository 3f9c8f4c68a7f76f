// Command weir is Weir's control plane and its command-line client.
package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/weir-limiter/weir/cmd/weir/internal/cli"
	"github.com/weir-limiter/weir/internal/version"
)

type commands struct {
	Up       upCommand       `cmd:"" help:"Run the control plane and one worker, with no external dependencies."`
	Serve    serveCommand    `cmd:"" help:"Run the control plane only. Several servers may share one Postgres."`
	Client   cli.Commands    `embed:""`
	Admin    adminCommand    `cmd:"" help:"Recover access, using the database instead of a credential."`
	Database databaseCommand `cmd:"" help:"Back up, restore or move the database."`

	Version kong.VersionFlag `env:"-" help:"Print the version."`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // restores the default handler, so a second signal terminates the process
	args := os.Args[1:]
	if len(args) == 0 {
		args = []string{"--help"}
	}
	parser := newParser(ctx)
	command, err := parser.Parse(args)
	parser.FatalIfErrorf(err)
	parser.FatalIfErrorf(command.Run())
}

func newParser(ctx context.Context) *kong.Kong {
	return kong.Must(&commands{},
		kong.Name("weir"),
		kong.Description("Weir, a distributed rate limiter."),
		kong.DefaultEnvars("WEIR"),
		kong.Vars{"version": "weir " + version.String(), "data": defaultDataDirectory},
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
}

func newLogger(level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
}
