// Command limiterd is one Weir worker.
package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/weir-limiter/weir/internal/gctuning"
	"github.com/weir-limiter/weir/internal/version"
	"github.com/weir-limiter/weir/limiterd"
)

type flags struct {
	limiterd.Config `embed:""`

	LogLevel slog.Level       `default:"info" help:"One of debug, info, warn and error."`
	Version  kong.VersionFlag `env:"-" help:"Print the version."`
}

func main() {
	var options flags
	parser := kong.Parse(&options, kong.Name("limiterd"), kong.DefaultEnvars("WEIR"), kong.Vars{"version": "limiterd " + version.String()},
		kong.Description("A Weir worker: it decides whether requests are within their limits."))
	parser.FatalIfErrorf(runWorker(options.Config, options.LogLevel))
}

func runWorker(config limiterd.Config, logLevel slog.Level) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal terminates the process immediately
	go gctuning.Run(ctx)

	config.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: logLevel}))
	slog.SetDefault(config.Logger)
	if config.Data == "" {
		config.Data = chooseDataDirectory(config)
	}
	worker, err := limiterd.Start(ctx, config)
	if err != nil {
		return err
	}
	config.Logger.Info("listening", "check", worker.URL(), "rls", worker.RLSAddress(), "proxy", worker.ProxyURL(), "data", config.Data, "version", version.String())
	return worker.Wait()
}

// chooseDataDirectory returns the default --data: the same for the same --listen, --server and --rules, and
// therefore different for every other worker on the machine. It logs a warning and returns "" if the port is
// random or the user has no writable configuration directory.
func chooseDataDirectory(config limiterd.Config) string {
	configDirectory, err := os.UserConfigDir()
	parent := filepath.Join(configDirectory, "weir")
	if err != nil || strings.HasSuffix(config.Listen, ":0") || os.MkdirAll(parent, 0o700) != nil {
		config.Logger.Warn("there is no --data directory, so rules, counters and unreported usage do not survive a restart")
		return ""
	}
	// The hash input is a stored format: changing it would abandon existing directories.
	hash := sha256.Sum256(fmt.Appendln(nil, config.Listen, config.Server, config.Rules))
	return filepath.Join(parent, fmt.Sprintf("limiterd-%x", hash[:6]))
}
