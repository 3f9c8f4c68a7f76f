package cli

import (
	"github.com/alecthomas/kong"

	"github.com/weir-limiter/weir/rule/envoy"
)

type importCommand struct {
	Envoy importEnvoyCommand `cmd:"" help:"Print a configuration of envoyproxy/ratelimit, bare or in a ConfigMap, as a rules file."`
}

type importEnvoyCommand struct {
	Files  fileArguments `embed:""`
	Output outputFlags   `embed:""`
}

func (c *importEnvoyCommand) Run(k *kong.Context) error {
	files, err := c.Files.readFiles()
	if err != nil {
		return err
	}
	rules, warnings, err := envoy.Import(files)
	if err := reportDiagnostics(k, warnings, err); err != nil {
		return err
	}
	return c.Output.printRuleFile(k, rules)
}
