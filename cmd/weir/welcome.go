package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/weir-limiter/weir/limiterd"
	"github.com/weir-limiter/weir/server/auth"
)

// readyPollInterval is short because the worker normally has its rules within a few milliseconds.
const readyPollInterval = 5 * time.Millisecond

const welcomeFormat = `Weir is up.

  Console  %[1]s
  API      %[2]s
  Checks   %[3]s/check
  Envoy    %[4]s
  Data     %[5]s

Allow 3 requests a minute, then send 4. The last gets a 429:

  curl -X PUT %[2]s/rules/hello -H "Authorization: Bearer %[6]s" \
    -d '{"scope":"tenant","match":{"endpoint":"/hello"},"limit":3,"window":"1m"}'
  for i in 1 2 3 4; do curl -i %[3]s/check -d '{"tenant":"acme","endpoint":"/hello"}'%[7]s; done

`

// printWelcome prints the addresses and example commands, once the worker is ready. It prints no configured secret.
func (c *upCommand) printWelcome(ctx context.Context, plane *controlPlane, worker *limiterd.Worker) {
	for !worker.Ready() {
		select {
		case <-ctx.Done():
			return
		case <-time.After(readyPollInterval):
		}
	}
	checkOptions := ""
	if c.Worker.CheckToken != "" {
		checkOptions = ` -H "Authorization: Bearer ` + formatRequiredVariable("WEIR_CHECK_TOKEN", "--check-token") + `"`
	}
	fmt.Printf(welcomeFormat,
		c.formatConsoleLink(ctx, plane),
		plane.url,
		replaceWildcardHost(worker.URL()),
		cmp.Or(replaceWildcardHost(worker.RLSAddress()), "off"),
		c.State.Data,
		c.formatAdminToken(plane),
		checkOptions,
	)
}

// formatRequiredVariable returns a shell expansion that fails with instructions if variable is unset, as it is when
// the value was given as a flag or in another terminal. A plain $variable would cause an unexplained 401.
func formatRequiredVariable(variable, flag string) string {
	return fmt.Sprintf("${%s:?export it with the value of %s}", variable, flag)
}

func (c *upCommand) formatConsoleLink(ctx context.Context, plane *controlPlane) string {
	const continuation = "\n           "
	if c.ControlPlane.AdminToken != "" {
		return plane.url + "/console" + continuation + "(sign in with WEIR_ADMIN_TOKEN)"
	}
	path, err := plane.service.Auth.CreateSignInLink(ctx, auth.Operator)
	if err != nil {
		plane.logger.Warn("could not create a sign-in link", "error", err)
		return plane.url + "/console"
	}
	return plane.url + path + continuation + fmt.Sprintf("(this link signs you in once, within %.0f minutes)", auth.LinkLifetime.Minutes())
}

// formatAdminToken returns shell text that expands to an admin token.
func (c *upCommand) formatAdminToken(plane *controlPlane) string {
	switch {
	case c.ControlPlane.AdminToken != "":
		return formatRequiredVariable("WEIR_ADMIN_TOKEN", "--admin-token")
	case plane.generatedTokens.Admin != "":
		return plane.generatedTokens.Admin
	}
	databaseFlag := "--data " + quoteShellWord(c.State.Data)
	if c.State.Database != "" {
		databaseFlag = `--database "` + formatRequiredVariable("WEIR_DATABASE", "--database") + `"`
	}
	return fmt.Sprintf("$(%s admin token --lasts 1h %s)", quoteShellWord(os.Args[0]), databaseFlag)
}

func quoteShellWord(text string) string {
	if !strings.ContainsAny(text, " \t\n'\"\\$`&|;<>()*?[]#~!{}") {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
