package main

import (
	"context"
	"errors"

	"github.com/weir-limiter/weir/internal/gctuning"
	"github.com/weir-limiter/weir/internal/version"
	"github.com/weir-limiter/weir/limiter/identity"
)

type serveCommand struct {
	Database     string             `required:"" placeholder:"URL" help:"A postgres:// URL, or the path of a SQLite file for a single server."`
	ControlPlane controlPlaneFlags  `embed:""`
	TLSCert      string             `name:"tls-cert" placeholder:"FILE" help:"Serve TLS with this PEM certificate. It is reloaded when it changes."`
	TLSKey       string             `name:"tls-key" placeholder:"FILE" help:"The key of --tls-cert."`
	TrustedProxy []identity.Network `placeholder:"CIDR" help:"A proxy whose X-Forwarded-For is trusted, for the audit log and for throttling sign-ins."`
}

func (c *serveCommand) Run(ctx context.Context) error {
	go gctuning.Run(ctx)
	plane, err := startControlPlane(ctx, controlPlaneConfig{
		controlPlaneFlags: c.ControlPlane,
		database:          c.Database,
		tlsCert:           c.TLSCert,
		tlsKey:            c.TLSKey,
		trustedProxies:    c.TrustedProxy,
	})
	if err != nil {
		return err
	}
	plane.logger.Info("listening", "console", plane.url+"/console", "version", version.String(),
		"sign_in", "with your password or an admin token; without either, run: weir admin link --database URL")
	serveErr := plane.waitForShutdown(ctx)
	return errors.Join(serveErr, plane.stop())
}
